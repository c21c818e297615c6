"""One file a method or constraint."""
