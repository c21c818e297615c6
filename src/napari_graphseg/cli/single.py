"""`segment` and `trace`: one image, in this process."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..io.images import stem_of
from ..io.project import ImageInfo, Project
from . import outputs
from .options import chosen_settings
from .outcome import Exit, Outcome
from .plan import Wishes, plan
from .progress import progress_bar, shown_on
from .solving import frame_of, keep, solve, tasks_like
from .source import Source, open_image
from .tasks import Task


def run(options: Namespace) -> Outcome:
    wishes, source = _wishes(options), Source(options.image, options.axes, options.spacing)
    image, files = open_image(source), outputs.asked_for(options)
    files.setdefault("labels", Path(outputs.labels_name(source.path.absolute())))
    if wishes.is_trace:
        files.setdefault("swc", files["labels"].with_name(f"{stem_of(files['labels'])}.swc"))
    outputs.check(files, filter(None, (source.path, wishes.prior, wishes.template, *wishes.files)), options.overwrite)
    tasks, problems = plan(wishes, image), []
    with TemporaryDirectory() as folder, Project.create(Path(folder, "draft"), ImageInfo.of(image)) as project:
        with project.transaction(), progress_bar(options, len(tasks), "object") as bar:

            def work(todo: list[Task]) -> None:
                for task in todo:
                    attempt = solve(source, task, project.labels(frame_of(task, project)), shown_on(bar))
                    problems.extend(keep(project, task, attempt))
                    bar.update()

            work(tasks)
            if count := getattr(options, "find_more", None):
                more = tasks_like(source, tasks[-1], project, count, shown_on(bar))
                bar.total += len(more)
                work(more)
        if not project.names():
            return Outcome(Exit.BAD_INPUT, {"error": problems[0], "problems": problems}, problems=problems)
        facts = outputs.write(files, project, image, options.overwrite) | {"problems": problems}
    return Outcome(Exit.INCOMPLETE if problems else Exit.OK, facts, outputs.describe(facts), problems)


def _wishes(options: Namespace) -> Wishes:
    if options.command == "trace":
        return Wishes(options.prompts, True, options.time, clicks=options.click)
    return Wishes(
        options.prompts,
        False,
        options.time,
        chosen_settings(options),
        boxes=options.box,
        clicks=options.click,
        background=options.background,
        connects=options.connect,
        as_one=options.one_object,
        prior=options.prior,
        template=options.template,
        reading=options.reading,
    )
