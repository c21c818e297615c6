"""Learning from a project's objects, and finding all the others of their class."""
