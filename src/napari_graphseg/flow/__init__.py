"""Minimum cuts. Nothing here knows of images."""
