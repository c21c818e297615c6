"""`python -m napari_graphseg.cli`."""

from . import main

if __name__ == "__main__":
    raise SystemExit(main())
