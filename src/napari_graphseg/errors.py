"""What the package raises."""


class InputError(ValueError):
    """The image, a prompt or a setting cannot be used. The message names the cause and the cure.

    Example:
        >>> try:
        ...     gs.segment(image, [])
        ... except gs.InputError as error:
        ...     print(error)
    """


class Cancelled(Exception):
    """`Monitor.cancel` stopped the work before it had a result.

    Example:
        >>> with contextlib.suppress(gs.Cancelled):
        ...     result = gs.Segmenter(image).solve([box], monitor)
    """
