"""The SQLite file: its rows, its blocks of labels, and the transactions that are undone and redone."""
