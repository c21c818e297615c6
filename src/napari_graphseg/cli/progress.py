"""Progress bars, on standard error and only if that is a terminal."""

from argparse import Namespace
from typing import Any

from tqdm import tqdm

from ..monitor import Monitor


def progress_bar(options: Namespace, total: int, unit: str) -> Any:
    return tqdm(total=total, unit=unit, leave=False, disable=options.quiet or None)


def shown_on(bar: Any) -> Monitor:
    return Monitor(lambda now: bar.set_postfix_str(now.stage + (f" {now.fraction:.0%}" if now.fraction else "")))
