"""Mask and appearance as joint unknowns (Vicente, 2011, chapter 4)."""
