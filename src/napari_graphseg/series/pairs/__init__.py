"""Models A, B and C of Vicente (2011, §5.3): two images, tied by a term on their objects' histograms."""

from .method import MODELS, solve

__all__ = ["MODELS", "solve"]
