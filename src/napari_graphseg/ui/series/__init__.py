"""The Series widget's controller and its parts."""
