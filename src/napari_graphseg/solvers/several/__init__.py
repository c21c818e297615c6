"""Several objects at once."""

from .method import is_needed, solve

__all__ = ["is_needed", "solve"]
