"""Object cosegmentation (Vicente, 2011, §5.4): one proposal an image, chosen together by a trained scorer."""

from .method import solve
from .scorer import Scorer
from .training import train_scorer

__all__ = ["Scorer", "solve", "train_scorer"]
