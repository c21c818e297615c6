"""The project of each image that has been annotated in a viewer: beginning, resuming, replacing and closing it."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from ..errors import InputError
from ..grid import Array
from ..io.image import Image as Voxels
from ..io.project import ImageInfo, Mark, Project, places
from .layer_roles import LEVEL
from .layers.axes import Role
from .layers.case import describe
from .layers.own_layers import is_own, remove_layers
from .layers.source import Source
from .recovery import VIEW, view_of
from .sync.project_layers import SHOWS, ProjectLayers
from .worker import Post

PROJECT = "graphseg_project"  # The key in an image layer's metadata for its own id, its project's path and its stamp.

_unsaved: dict[Hashable, Project] = {}  # By image, those that no disk would take when their widget was closed.


class OpenProjects:
    """An image's project stays open, with its history and its layers, for as long as the image is in the viewer."""

    def __init__(self, viewer: ViewerModel, post: Post, say: Callable[[str], object]) -> None:
        self._viewer, self._post, self._say = viewer, post, say
        self.by_image: dict[Image, ProjectLayers] = {}

    @property
    def paths(self) -> set[Path | None]:
        return {shown.project.path for shown in self.by_image.values()}

    def resume(self, source: Source) -> bool:
        """Go on with the project that the image had when the widget was closed, if it had one."""
        image = source.image
        layer_id, path, stamp = image.metadata.get(PROJECT, (None, None, None))
        if layer_id != image.unique_id:
            return False
        with suppress(InputError):
            project = _unsaved.pop(image.unique_id, None) or Project(path, autosave=True)
            if (project.image.frames, project.image.shape) == (source.frames, source.spatial_shape):
                self.show(project, source, describe(source)[0], resumes=stamp == _stamp(project.path))
                return True
            project.close()
        return False

    def begin(self, source: Source) -> ProjectLayers:
        """A project in memory, which goes to the autosave folder as soon as it holds anything."""
        voxels, info = describe(source)
        project = Project.create(None, info, notes={VIEW: view_of(source)}, autosave=True)
        return self.show(project, source, voxels, resumes=True)

    def show(self, project: Project, source: Source, voxels: Voxels, resumes: bool = False) -> ProjectLayers:
        """With `resumes`, layers that showed the image's objects before go on to do so, with what they hold now."""
        project.attach(voxels)
        shown = self.by_image[source.image] = ProjectLayers(project, source, self._viewer, self._post, self._say)
        for layer in shown.resume(resumes):
            self._set_aside(layer)
        try:
            project.join_folder()
        except InputError as error:
            self._say(str(error))
        shown.show_all()
        return shown

    def follow(self, source: Source, has_moved: bool) -> None:
        """After the image's voxels, channels, spacing, axes or level may have changed."""
        shown = self.by_image[source.image]
        project, (roles, shape) = shown.project, shown.fit
        if shape != source.image.level_shapes[0].tolist():
            self.close(source.image, sets_aside=True)
            self.begin(source)
        elif roles != source.roles:
            self._change_axes(shown, source)
        elif project.image.level != source.level:
            voxels, info = describe(source)
            self._close_layers(shown, removes=True)
            try:
                project.change_level(info)
            except InputError:
                source.image.metadata[LEVEL] = project.image.level
                self.show(project, shown.source, project.case.image)
                raise
            self.show(project, source, voxels)
        else:
            voxels, info = describe(source)
            if (updated := _updated(project.image, info)) != project.image:
                project.relink(updated)
            project.attach(voxels)
            shown.follow(source, has_moved)

    def close(self, image: Image, sets_aside: bool = False, removes: bool = False) -> None:
        """Its layers stay as they are, unless they are to be hidden or, being the plugin's own, removed."""
        if (shown := self.by_image.pop(image, None)) is None:
            return
        layers = self._close_layers(shown, removes or (sets_aside and shown.project.is_empty))
        for layer in layers if sets_aside else ():
            self._set_aside(layer)
        project = shown.project
        project.secure()
        if project.trouble and not sets_aside:
            _unsaved[image.unique_id] = project
        else:
            project.close()
        is_kept = not sets_aside and (project.trouble or (project.path is not None and project.path.exists()))
        image.metadata[PROJECT] = (image.unique_id if is_kept else None), project.path, _stamp(project.path)

    def _close_layers(self, shown: ProjectLayers, removes: bool) -> list[Layer]:
        """Returns those that are left."""
        layers = shown.layers
        shown.close()
        for layer in layers if removes else ():
            layer.metadata.pop(SHOWS, None)
        remove_layers(self._viewer, filter(is_own, layers) if removes else ())
        return [layer for layer in layers if layer in self._viewer.layers and not (removes and not is_own(layer))]

    def _set_aside(self, layer: Layer) -> None:
        layer.metadata.pop(SHOWS, None)
        layer.visible, layer.name = False, f"{layer.name} (earlier)"

    def _change_axes(self, shown: ProjectLayers, source: Source) -> None:
        """The voxels, names, classes and prompts go to a new project. Certificates and trees were of the old axes."""
        old, was = shown.project, shown.source
        self._close_layers(shown, removes=False)
        new = Project.create(None, (described := describe(source))[1], notes={VIEW: view_of(source)}, autosave=True)
        new.adopt_classes(old.classes)
        for name in old.label_sets[1:]:
            new.add_label_set(name)
        self.show(new, source, described[0], resumes=True)
        with new.transaction():
            values = old.class_values()
            for id, name in old.names().items():
                if id in new and (name or values[id]):
                    new.rename(id, name)
                    new.classify(id, values[id])
        new.history.forget()
        had_work, path = bool(old.names() or old.trees()), old.path
        for task in ("segment", "trace"):
            places_of = [(mark, was.embed(mark.frame, mark.points)[: len(mark.points)]) for mark in old.marks(task)]
            new.set_marks(task, [_moved(mark, at, source) for mark, at in places_of if _is_in_one_frame(at, source)])
        old.close()
        if path is not None and places.is_autosave(path) and path.exists() and not new.trouble:
            places.dismiss(path)
        elif had_work:
            self._say(f"With other axes, the objects go on in an autosave. {old.name} is as it was.")


def _is_in_one_frame(voxels: Array, source: Source) -> bool:
    return not np.ptp(voxels[:, source.axes(Role.TIME)], axis=0).any()


def _moved(mark: Mark, voxels: Array, source: Source) -> Mark:
    """A mark with these coordinates on all axes, under the roles of `source`."""
    frame = tuple(np.rint(voxels[0, source.axes(Role.TIME)]).astype(int).tolist())
    return Mark(mark.use, mark.kind, frame, voxels[:, source.axes(Role.SPACE)], mark.value)


def _updated(then: ImageInfo, now: ImageInfo) -> ImageInfo:
    """What a project should say of its image. It keeps the fingerprints of values that were changed in the viewer."""
    old, new = set(then.scene.channels), set(now.scene.channels)
    channels = now.scene.channels if old < new or (new < old and then.more_files) else then.scene.channels
    is_placed_alike = np.allclose(then.scene.spacing, now.scene.spacing) and then.unit == now.unit
    placed = replace(then, has_slice_step=now.has_slice_step) if is_placed_alike else now
    scene = replace(placed.scene, channels=channels)
    return replace(placed, path=now.path or then.path, scene=scene, more_files=now.more_files, ignored=now.ignored)


def _stamp(path: Path | None) -> object:
    with suppress(OSError):
        return path and (path.stat().st_mtime_ns, path.stat().st_size)
    return None
