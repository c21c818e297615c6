"""What the package raises."""


class InputError(ValueError):
    """The image, a prompt or a setting cannot be used. The message names the cause and the cure."""


class Cancelled(Exception):
    """`Monitor.cancel` stopped the work before it had a result."""
