"""Learning from accepted objects: the shipped networks, fine-tuned in seconds and used only where that helps."""

from .examples import Example
from .learner import learn
from .model import Model, load_model

__all__ = ["Example", "Model", "learn", "load_model"]
