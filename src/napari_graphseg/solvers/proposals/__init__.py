"""Pools of plausible objects, after constrained parametric min cuts (CPMC), ranked so that the first few differ."""
