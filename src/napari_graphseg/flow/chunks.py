"""Long passes over memory, in parts between which they can be cancelled."""

from collections.abc import Iterator

from ..monitor import Monitor

# Entries in a part: enough to hide Python's overhead, and quick even where the memory is written for the first time.
CHUNK = 2**20


def chunks(length: int, monitor: Monitor) -> Iterator[slice]:
    """Slices that cover `length` entries, with a check before each."""
    for start in range(0, length, CHUNK):
        monitor.check()
        yield slice(start, min(start + CHUNK, length))
