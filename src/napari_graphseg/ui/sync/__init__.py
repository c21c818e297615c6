"""Layers that show the project. What is done to one of them comes back as a command."""
