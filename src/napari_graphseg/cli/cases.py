"""The commands for a folder of cases: `cases`, and `export` of a folder."""

from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path

from ..errors import InputError
from ..io.cases import FolderNotes, cases_in, images_folder, mark_done
from ..io.project.dataset import export_cases
from .report import Exit, Report, progress_bar, shown_on


def cases(options: Namespace) -> Report:
    folder = images_folder(options.folder)
    names = {case.name for case in cases_in(folder, folder_notes(folder, options))}
    if unknown := sorted({*options.done, *options.not_done} - names):
        raise InputError(f"{folder} has no case {', '.join(unknown)}. Run this without names to list them.")
    if options.remember:
        folder_notes(folder, options).write(folder)
    for name in (*options.done, *options.not_done):
        mark_done(folder, name, name in options.done)
    facts, lines = [], []
    for case in cases_in(folder, folder_notes(folder, options)):
        paths = {kind: path and str(path) for kind, path in (("mask", case.mask), ("project", case.project))}
        facts.append(
            {
                "name": case.name,
                "state": case.state,
                "channels": case.channels,
                "files": [*map(str, case.files)],
                **paths,
            }
        )
        mask = f"; mask {case.mask.name}" if case.mask else ""
        lines.append(f"{case.state:<9}  {case.name}: {', '.join(file.name for file in case.files)}{mask}")
    return Report(Exit.OK, {"cases": facts}, lines or [f"{folder} holds no cases."])


def export_folder(options: Namespace) -> Report:
    if stray := [f"--{name}" for name in ("overlay", "swc", "branches", "image", "axes") if getattr(options, name)]:
        raise InputError(f"{' and '.join(stray)} can be given for one project, but not for a folder.")
    if bool(options.output) != bool(options.layout) or not (options.output or options.table):
        raise InputError("To export a folder, give -o FOLDER with --layout, or --table FILE, or all three.")
    folder = images_folder(options.saved)
    with progress_bar(options, 1, "folder") as bar:
        summary = export_cases(
            folder,
            options.output,
            options.layout or "cellpose",
            table=options.table,
            cases=cases_in(folder, folder_notes(folder, options)),
            which=options.cases,
            by=options.by,
            label_set=options.label_set,
            overwrite=options.overwrite,
            monitor=shown_on(bar),
        )
    files = {kind: str(path) for kind, path in (("folder", options.output), ("table", options.table)) if path}
    said = {name: f"Left out {name}: {why}" for name, why in summary.left_out.items()}
    problems = [said.pop(name) for name in summary.failed]
    lines = [*summary.notes, *said.values(), f"Exported {len(summary.exported):,} case(s)."]
    lines += [f"Wrote {path}" for path in files.values()]
    return Report(Exit.INCOMPLETE if problems else Exit.OK, asdict(summary) | {"files": files}, lines, problems)


def folder_notes(folder: Path, options: Namespace) -> FolderNotes:
    notes = FolderNotes.read(folder)
    channels = notes.channels if options.channels is None else tuple(options.channels)
    return replace(notes, channels=channels, masks=notes.masks if options.masks is None else options.masks)
