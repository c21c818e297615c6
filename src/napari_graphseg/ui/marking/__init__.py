"""What the annotator draws, from the mouse to an ordered log of marks."""
