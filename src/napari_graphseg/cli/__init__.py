"""The `napari-graphseg` command. Nothing heavy is imported before the options are understood."""

import gc
import json
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import InputError
from .options import build_parser
from .outcome import Exit, Outcome

_MODULES = {"segment": "single", "trace": "single"}  # Any other command has a module of its own name.


def launch() -> int:
    """`main` as a whole process. Looking for garbage during the imports and at exit would take a third of its time."""
    gc.set_threshold(100_000)
    code = main()
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        outcome = import_module(f".{_MODULES.get(options.command, options.command)}", __name__).run(options)
    except InputError as error:
        outcome = Outcome.stopped(Exit.BAD_INPUT, str(error))
    except MemoryError:
        outcome = Outcome.stopped(Exit.BAD_INPUT, "The memory ran out. Lower --max-megavoxels, or use a smaller box.")
    except KeyboardInterrupt:
        advice = " Run the same command again to go on." * (options.command == "batch")
        outcome = Outcome.stopped(Exit.INTERRUPTED, f"Interrupted.{advice}")
    if options.json:
        print(json.dumps({"status": outcome.exit.name.lower(), **outcome.facts}, indent=1))
    elif not options.quiet:
        for line in outcome.lines:
            # A console or a pipe on Windows may lack the letters of a name.
            print(line.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    for problem in outcome.problems:
        print(f"napari-graphseg: {problem}", file=sys.stderr)
    return int(outcome.exit)
