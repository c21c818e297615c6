"""The Segment widget's controller and its parts."""
