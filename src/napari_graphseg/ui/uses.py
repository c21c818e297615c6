"""What each of the viewer's layers is used for."""

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points, Shapes
from psygnal import Signal

from ..errors import InputError
from .layers import axes
from .layers.canvases import LARGEST_DENSE
from .layers.objects import Objects
from .layers.own_layers import TASK_OF, TRACINGS, Task, Use, is_huge, is_own, made_for, make_layer
from .layers.source import Source, could_be_channels, split_with
from .marking.marks import BACKGROUND, CONNECT, MEND, OBJECT, STAR
from .marking.prompt_log import PromptLog
from .marking.watchers import CorrectionsWatcher, PointsWatcher, ShapesWatcher, StrokesWatcher, Watcher

OBJECTS_OF = "graphseg_objects_of"  # The key in the metadata of objects or centrelines that names their image.

WATCHERS: dict[Use, tuple[type[Watcher], int]] = {
    Use.PREVIEW: (CorrectionsWatcher, OBJECT),
    Use.STROKES: (StrokesWatcher, OBJECT),
    Use.BOXES: (ShapesWatcher, OBJECT),
    Use.OBJECT_CLICKS: (PointsWatcher, OBJECT),
    Use.BACKGROUND_CLICKS: (PointsWatcher, BACKGROUND),
    Use.CONNECT_CLICKS: (PointsWatcher, CONNECT),
    Use.STAR_CLICKS: (PointsWatcher, STAR),
    Use.TRACE_CLICKS: (PointsWatcher, OBJECT),
    Use.MEND_CLICKS: (PointsWatcher, MEND),
    Use.TRACE_PATHS: (ShapesWatcher, OBJECT),
}


class LayerUses:
    """The image, the layers that serve it, and the logs that watch those. `Workspace` keeps this up to date."""

    rearranged = Signal()  # When the image, its axes or the uses of layers have changed.
    made = Signal(object)
    exchanged = Signal()  # When `objects` is another.

    def __init__(self, viewer: ViewerModel) -> None:
        self.viewer = viewer
        self.image: Image | None = None
        self.level = 0
        self.objects: Objects | None = None
        self.uses: dict[Layer, Use] = {}
        self.logs: dict[Task, PromptLog] = {}
        self.task = Task.SEGMENT  # The one that was worked on last.

    def images(self) -> list[Image]:
        return [layer for layer in self.viewer.layers if isinstance(layer, Image)]

    def unchecked_source(self) -> Source | None:
        if self.image is None:
            return None
        channels = [layer for layer in self.images() if self.uses.get(layer) is Use.CHANNEL]
        return Source((self.image, *channels), axes.roles_of(self.image), self.level)

    def source(self) -> Source:
        source = self.unchecked_source()
        if source is None:
            raise InputError("Open an image to begin: drop a file on the window, or use File ▸ Open Sample.")
        source.check()
        if self.viewer.dims.ndisplay == 3 and is_huge(source):
            raise InputError("Labels this large cannot be shown in 3D. Go back to 2D, or choose a coarser level.")
        return source

    def possible_uses(self, layer: Layer) -> list[Use]:
        """What one of the annotator's layers could serve as, besides nothing."""
        source = self.unchecked_source()
        if source is None or layer is self.image or made_for(layer) in TASK_OF:
            return []
        uses = []
        if isinstance(layer, Shapes):
            uses = [Use.BOXES, Use.TRACE_PATHS]
        elif isinstance(layer, Points):
            uses = [Use.OBJECT_CLICKS, Use.BACKGROUND_CLICKS, Use.CONNECT_CLICKS, Use.STAR_CLICKS, Use.TRACE_CLICKS]
        elif isinstance(layer, Image) and could_be_channels(layer, source.image):
            uses = [Use.CHANNEL]
        elif isinstance(layer, Labels) and not layer.multiscale and not hasattr(layer.data, "dask"):
            fits = {Use.STROKES: layer.data.size <= LARGEST_DENSE, Use.OBJECTS: layer.data.shape == source.shape}
            uses = [use for use in fits if fits[use]]
        is_mask = isinstance(layer, Image | Labels) and not layer.multiscale and layer.data.shape == source.shape
        if is_mask and not is_own(layer) and Task.SEGMENT in self.logs:
            uses.append(Use.PRIOR)
        return [use for use in uses if use not in TASK_OF or TASK_OF[use] in self.logs]

    def used_as(self, use: Use) -> Layer | None:
        return next((layer for layer, found in self.uses.items() if found is use), None)

    def find(self, use: Use) -> Layer | None:
        return next((layer for layer, found in self.uses.items() if found is use and made_for(layer) == use), None)

    def layer(self, use: Use) -> Layer:
        """The plugin's layer for `use`, which is made if there is none."""
        if (layer := self.find(use)) is None:
            task, layer = self.task, make_layer(use, self.source(), self.viewer)
            self.task = task  # Putting the selection back is not the annotator's doing.
            self._take(layer, use, is_new=True)
            self.made.emit(layer)
        return layer

    def ensure_objects(self) -> Objects:
        if self.objects is None:
            self.layer(Use.OBJECTS)
            self.rearranged.emit()
        assert self.objects is not None
        if self.objects.layer.data.shape != self.source().shape:
            raise InputError(f"“{self.objects.layer.name}” no longer has the image's shape. Set it to ignored below.")
        return self.objects

    def set_objects_aside(self) -> None:
        """Hide the objects and their centrelines, and use those layers no more."""
        for layer in [layer for layer, use in self.uses.items() if use in (Use.OBJECTS, Use.CENTRELINES)]:
            layer.metadata.pop(OBJECTS_OF, None)
            self._drop(layer)
            layer.visible, layer.name = False, f"{layer.name} (earlier)"
        for log in self.logs.values():
            log.forget()

    def _offer(self, layer: Layer) -> None:
        """Put a layer to use where there is no doubt about its purpose."""
        if self.image is None or layer in self.uses:
            return
        uses, channels = self.possible_uses(layer), split_with(self.image, self.images())
        is_of_image = layer.metadata.get(OBJECTS_OF) in {image.unique_id for image in channels}
        if Use.CHANNEL in uses and layer in channels:
            self._take(layer, Use.CHANNEL)
        elif Use.OBJECTS in uses and is_of_image and self.objects is None:
            self._take(layer, Use.OBJECTS)
        elif made_for(layer) is Use.CENTRELINES and is_of_image and self.find(Use.CENTRELINES) is None:
            self._take(layer, Use.CENTRELINES)
        elif uses and isinstance(layer, Points | Shapes) and not is_own(layer) and not len(layer.data):
            is_background = Use.BACKGROUND_CLICKS in uses and "background" in layer.name.lower()
            self._take(layer, Use.BACKGROUND_CLICKS if is_background else max(uses, key=self._is_in_hand))

    def _is_in_hand(self, use: Use) -> bool:
        return TASK_OF[use] is self.task

    def _is_unused(self, layer: Layer) -> bool:
        """Whether this is a layer for results that was made ahead of need, and still holds nothing."""
        if self.objects is not None and layer is self.objects.layer:
            return is_own(layer) and self.objects.is_unused
        return made_for(layer) is Use.CENTRELINES and layer in self.uses and not layer.metadata.get(TRACINGS)

    def _take(self, layer: Layer, use: Use, is_new: bool = False) -> None:
        if use in (Use.OBJECTS, Use.PRIOR) and (former := self.used_as(use)) is not None:
            is_unused = self._is_unused(former)
            former.metadata.pop(OBJECTS_OF, None)
            self._drop(former)
            if is_unused:
                self.viewer.layers.remove(former)
        if use in (Use.OBJECTS, Use.CENTRELINES) and self.image is not None:
            layer.metadata[OBJECTS_OF] = self.image.unique_id
        if use is Use.OBJECTS:
            self.objects = Objects(layer, known_empty=is_new)
        elif use in WATCHERS:
            self.logs[TASK_OF[use]].watch(layer, *WATCHERS[use])
        self.uses[layer] = use
        if use is Use.OBJECTS:
            self.exchanged.emit()

    def _drop(self, layer: Layer) -> None:
        for log in self.logs.values():
            log.unwatch(layer)
        if self.uses.pop(layer, None) is Use.OBJECTS and self.objects is not None:
            self.objects.close()
            self.objects = None
            self.exchanged.emit()
