"""Which image is annotated, and what each of the viewer's other layers is for."""

from collections.abc import Iterable

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points, Shapes

from ..errors import InputError
from ..io.project.interactive.prompt_kinds import BACKGROUND_CLICKS, KINDS, STROKES
from .layers import axes
from .layers.canvases import LARGEST_DENSE
from .layers.case import file_of
from .layers.own_layers import TRANSIENT, Use, is_huge, is_own, made_for
from .layers.source import Source, could_be_channels, default_level, split_with

# Keys in an image layer's metadata, which outlives the widget.
LEVEL = "graphseg_level"
CHANNELS = "graphseg_channels"  # The ids of the layers that were added to it as channels, and of those ignored.


class LayerRoles:
    """`uses` has a `Use`, or the name of a kind of prompt, for each layer other than channels and objects."""

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer = viewer
        self.image: Image | None = None
        self.uses: dict[Layer, str] = {}

    def images(self) -> list[Image]:
        return [layer for layer in self.viewer.layers if isinstance(layer, Image)]

    def cases(self) -> list[Source]:
        """Each image that could be annotated. Layers that are channels of one count once."""
        sources = [self.source_of(image) for image in self.images() if split_with(image, self.images())[0] is image]
        added = {layer for source in sources for layer in source.layers[1:]}
        return [source for source in sources if source.image is self.image or source.image not in added]

    def source_of(self, image: Image) -> Source:
        images = self.images()
        added, ignored = image.metadata.get(CHANNELS, ((), ()))
        by_id = {layer.unique_id: layer for layer in images if could_be_channels(layer, image)} if added else {}
        run = split_with(image, images) if image in images else []
        layers = tuple(dict.fromkeys([image, *run, *(by_id[id] for id in added if id in by_id)]))
        left_out = frozenset(layer for layer in layers if layer.unique_id in ignored)
        level = min(image.metadata.get(LEVEL, default_level(image)), len(image.level_shapes) - 1)
        return Source(layers, axes.roles_of(image), level, left_out if len(left_out) < len(layers) else frozenset())

    def unchecked_source(self) -> Source | None:
        return None if self.image is None else self.source_of(self.image)

    def source(self) -> Source:
        source = self.unchecked_source()
        if source is None:
            raise InputError("Open an image to begin: drop a file on the window, or use File ▸ Open Sample.")
        source.check()
        if self.viewer.dims.ndisplay == 3 and is_huge(source):
            raise InputError("Labels this large cannot be shown in 3D. Go back to 2D, or choose a coarser level.")
        return source

    def likely_image(self) -> Image | None:
        active = self.viewer.layers.selection.active
        image = active if isinstance(active, Image) else next(reversed(self.images()), None)
        return None if image is None else split_with(image, self.images())[0]

    def possible_uses(self, layer: Layer) -> list[str]:
        """What one of the annotator's layers could serve as, besides nothing."""
        source = self.unchecked_source()
        if source is None or made_for(layer) in (*TRANSIENT, Use.CENTRELINES):
            return []
        if layer is self.image:
            return [Use.CHANNEL] if len(source.layers) > 1 else []
        uses: list[str] = []
        # One that has a file is placed by its geometry when it is chosen, so it may have any shape.
        is_plain = isinstance(layer, Image | Labels) and not layer.multiscale
        fits_image = is_plain and (layer.data.shape == source.shape or file_of(layer) is not None)
        if isinstance(layer, Shapes | Points):
            layer_type = "shapes" if isinstance(layer, Shapes) else "points"
            uses = [kind.name for kind in KINDS.values() if kind.layer == layer_type]
        elif isinstance(layer, Image) and (
            could_be_channels(layer, source.image) or (is_plain and file_of(layer) and not source.image.multiscale)
        ):
            uses = [Use.CHANNEL]
        elif isinstance(layer, Labels) and not layer.multiscale and not hasattr(layer.data, "dask"):
            fits = {STROKES.name: layer.data.size <= LARGEST_DENSE, Use.OBJECTS: fits_image}
            uses = [use for use in fits if fits[use]]
        return [*uses, Use.PRIOR] if fits_image and not is_own(layer) else uses

    def used_as(self, use: str) -> Layer | None:
        return next((layer for layer, found in self.uses.items() if found == use), None)

    def find(self, use: Use) -> Layer | None:
        """The plugin's own layer for `use`, if it has been made."""
        return next((layer for layer, found in self.uses.items() if found == use and made_for(layer) is use), None)

    def plain_use(self, layer: Layer, task: str) -> str | None:
        """That of an empty Points or Shapes layer of the annotator's, which is read as soon as it is drawn in."""
        if not isinstance(layer, Points | Shapes) or is_own(layer) or len(layer.data) or layer in self.uses:
            return None
        uses = self.possible_uses(layer)
        if BACKGROUND_CLICKS.name in uses and "background" in layer.name.lower():
            return BACKGROUND_CLICKS.name
        return next((use for use in uses if KINDS[use].task == task), None)

    def set_channels(self, added: Iterable[Layer], ignored: Iterable[Layer]) -> None:
        if self.image is not None:
            self.image.metadata[CHANNELS] = tuple(tuple(x.unique_id for x in layers) for layers in (added, ignored))
