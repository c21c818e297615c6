"""Lineages, and the files that hold them: GEFF and the folders of the Cell Tracking Challenge."""
