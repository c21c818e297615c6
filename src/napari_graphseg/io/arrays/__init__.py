"""Arrays that may not fit in memory: lazy views, reading in blocks, and sparse labels."""
