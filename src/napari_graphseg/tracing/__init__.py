"""From clicks on a filament to its centreline, radius and mask."""
