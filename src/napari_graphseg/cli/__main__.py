"""`python -m napari_graphseg.cli`."""

from . import launch

if __name__ == "__main__":
    raise SystemExit(launch())
