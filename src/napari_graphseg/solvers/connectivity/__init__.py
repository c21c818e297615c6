"""Masks that must hold together: links between terminals, one piece, and a tight box."""
