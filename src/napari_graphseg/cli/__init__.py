"""The `napari-graphseg` command. Nothing heavy is imported before the options are understood."""

import gc
import json
import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from ..errors import InputError
from .options import COMMANDS, build_parser
from .report import Exit, Report


def launch() -> int:
    """`main` as a whole process. Looking for garbage during the imports and at exit would take a third of its time."""
    gc.set_threshold(100_000)
    code = main()
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        report = resolve_name(f"{__name__}.{COMMANDS[options.command].function}")(options)
    except InputError as error:
        report = Report.stopped(Exit.BAD_INPUT, str(error))
    except MemoryError:
        report = Report.stopped(Exit.BAD_INPUT, "The memory ran out. Lower --max-megavoxels, or use a smaller box.")
    except KeyboardInterrupt:
        advice = " Run the same command again to go on." if options.command == "batch" else ""
        report = Report.stopped(Exit.INTERRUPTED, f"Interrupted.{advice}")
    if options.json:
        print(json.dumps({"status": report.exit.name.lower(), **report.facts}, indent=1))
    elif not options.quiet:
        encoding = sys.stdout.encoding or "utf-8"  # A console or a pipe on Windows may lack the letters of a name.
        for line in report.lines:
            print(line.encode(encoding, "backslashreplace").decode(encoding))
    for problem in report.problems:
        print(f"napari-graphseg: {problem}", file=sys.stderr)
    return int(report.exit)
