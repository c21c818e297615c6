"""Carrying a project's objects through frames or slices, as shapes or as cells that divide."""
