"""The Trace widget's controller and its parts."""
