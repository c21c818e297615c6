"""The commands of `Project`, with a class for each subject. `base.py` has what they all go through."""
