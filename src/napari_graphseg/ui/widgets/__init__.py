"""The views: they show a controller's state and pass on what the annotator does."""
