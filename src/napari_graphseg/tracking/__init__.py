"""Tracking cells through their divisions: candidates and links, chosen together over a window of frames."""
