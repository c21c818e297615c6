"""Accepted objects: their project, and the Objects widget's controller."""
