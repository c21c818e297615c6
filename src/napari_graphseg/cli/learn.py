"""`learn`: a model from projects, or from images with files of labels."""

import math
from argparse import Namespace
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io.atomic import atomic, check_not_source
from ..io.cases import CaseFiles, case_of, cases_in, images_folder
from ..io.examples import CaseExamples, from_labels, from_project
from ..io.project import SUFFIX
from ..io.reading import is_image
from ..learning import learn as learn_model
from ..learning.examples import MOST_EXAMPLES
from .cases import folder_notes
from .files import open_case
from .report import Exit, Report, progress_bar, shown_on

MOST_VOXELS = 2**29  # No further case is opened once the examples' labels hold this many.


def learn(options: Namespace) -> Report:
    path = options.output
    listed: dict[Path, CaseFiles] = {}
    cases = list(dict.fromkeys(case for source in options.sources for case in _cases(source, options, listed)))
    _check_output(path, cases, options.overwrite)
    taught, problems, notes, voxels = dict[int, CaseExamples](), [], [], 0
    with progress_bar(options, 1, "model") as bar:
        # Learning takes a sample of the objects, so a large folder need not be read to its end.
        for place in np.random.default_rng(0).permutation(len(cases)).tolist():
            if len(taught) >= MOST_EXAMPLES or voxels > MOST_VOXELS:
                notes.append(f"{len(taught):,} of the {len(cases):,} cases were picked at random, which is enough.")
                break
            try:
                if (own := _taught_by(cases[place], options)).examples:
                    taught[place] = own
                    voxels += sum(math.prod(example.labels.shape) for example in own.examples)
            except InputError as error:
                problems.append(f"{cases[place].name}: {error}")
        taught = dict(sorted(taught.items()))
        _check_classes(list(taught.values()), options, problems)
        model = learn_model([one for own in taught.values() for one in own.examples], monitor=shown_on(bar))
    if not model.parts:
        raise InputError("The objects are too small to learn from, or each lies on one slice of a volume.")
    with atomic(path, options.overwrite) as draft:
        draft.write_bytes(model.to_bytes())
    notes += [note for own in taught.values() for note in own.notes]
    names = ("task", "ndim", "channels", "objects", "before", "after", "is_in_use")
    facts = {
        "cases": [cases[place].name for place in taught],
        "parts": [{name: getattr(part, name) for name in names} for part in model.parts],
        "notes": notes,
        "problems": problems,
        "files": {"model": str(path)},
    }
    lines = [*notes, *map(str, model.parts), f"Wrote {path}, from {len(taught):,} case(s)."]
    return Report(Exit.INCOMPLETE if problems else Exit.OK, facts, lines, problems)


def _cases(source: Path, options: Namespace, listed: dict[Path, CaseFiles]) -> list[CaseFiles]:
    """Those that have a project or a mask. `listed` holds the cases by file, so that a folder is listed once."""
    source = source.absolute()
    if not source.exists():
        raise InputError(f"There is no {source}.")
    if source.suffix.lower() == SUFFIX:
        return [CaseFiles(source.stem, (), project=source)]
    if source.is_dir() and not is_image(source):
        cases = cases_in(folder := images_folder(source), folder_notes(folder, options))
        # A batch's results hold projects, but no images.
        cases = cases or [CaseFiles(path.stem, (), project=path) for path in sorted(source.glob(f"*{SUFFIX}"))]
    elif source in listed:
        cases = [listed[source]]
    else:
        folder, _, own = case_of(source)
        listed |= {file: case for case in cases_in(folder, folder_notes(folder, options)) for file in case.files}
        cases = [listed[own.files[0]]] if own.files[0] in listed else []
    if not (annotated := [case for case in cases if case.project or case.mask]):
        raise InputError(
            f"{source} has no project and no file of labels, such as NAME_labels.tif or masks/NAME.png. "
            "Say where the labels are with --masks."
        )
    return annotated


def _taught_by(case: CaseFiles, options: Namespace) -> CaseExamples:
    """A project that has examples goes before a mask, unless masks were asked for."""
    if case.project and not (case.mask and options.masks):
        taught = from_project(case.project, options.label_class)
        if taught.examples or not case.mask:
            return taught
    assert case.mask is not None
    return from_labels(case.mask, open_case(case, options), options.label_class, options.by == "class")


def _check_output(path: Path, cases: list[CaseFiles], overwrite: bool) -> None:
    if path.suffix.lower() != ".npz" or path.is_dir():
        raise InputError(f"A model cannot be saved as {path.name}. Name a file that ends in .npz.")
    check_not_source(path, (file for case in cases for file in (*case.files, case.mask, case.project) if file))
    if not path.absolute().parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or give --overwrite.")


def _check_classes(taught: list[CaseExamples], options: Namespace, problems: list[str]) -> None:
    if not taught:
        which = f" of the class {options.label_class}" if options.label_class else ""
        advice = [
            "Of a project, only objects that a person made or reviewed count.",
            "If a file's values stand for classes, give --by class.",
        ]
        raise InputError(" ".join([f"There are no objects{which} to learn from.", *(problems[:3] or advice)]))
    classes = sorted({name for own in taught for name in own.classes} - {""})
    if len(classes) > 1 and not options.label_class:
        raise InputError(f"A model is of one class, and these are {', '.join(classes[:12])}. Choose one with --class.")
