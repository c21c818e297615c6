"""The Objects widget."""

import html
from collections.abc import Callable
from pathlib import Path

from napari import Viewer

from ...io.images import stem_of, suffix_of
from .. import status as keys
from ..keeping import autosaves
from ..keeping.controller import ObjectsController
from ..layers.navigation import id_under_cursor
from ..layers.own_layers import Task
from ..segment.controller import SegmentController
from .banner import Banner
from .files import PROJECTS, ask_for_project_path, ask_to_open, ask_to_save, image_path
from .object_table import ObjectTable
from .pane import Pane
from .parts import button, row, text
from .readout import Message

LABEL_FORMATS = {"OME-TIFF": ".ome.tif", "TIFF": ".tif", "NIfTI": ".nii.gz", "NRRD": ".nrrd", "OME-Zarr": ".ome.zarr"}
LIKE_FORMAT = {".nii": "NIfTI", ".nii.gz": "NIfTI", ".nrrd": "NRRD", ".nhdr": "NRRD", ".tif": "TIFF", ".tiff": "TIFF"}
LIKE_FORMAT |= dict.fromkeys((".mha", ".mhd", ".dcm", ".ima"), "NIfTI") | dict.fromkeys(
    (".zarr", ".ome.zarr"), "OME-Zarr"
)
SPLIT_HELP = "Split the object into its separate pieces or, if it is one piece, at its necks"
MORE_HELP = "Propose objects like the selected one in the Segment widget, one by one"
SHAPE_HELP = "Seek the selected object's shape in the next boxes and clicks of the Segment widget"
STEP_HELP = "Save the project beside this image, and open the {} image of its folder"


class ObjectsWidget(Pane):
    """List, name, correct, save and export the accepted objects."""

    title = "Objects"

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.controller = controller = ObjectsController(self._viewer, self._main_thread.post)
        self.banner, self.message = Banner(controller), Message(lines=2)
        self.table, self.place = ObjectTable(controller), text()
        self.reopen = button("Reopen", "Bring back the object's prompts, to correct it", self._on_reopen)
        self.delete = button("Delete", "Remove the selected objects", lambda: controller.delete(self.table.selected))
        self.merge = button("Merge", "Make the selected objects one", lambda: controller.merge(self.table.selected))
        self.split = button("Split", SPLIT_HELP, lambda: controller.split(self.table.selected[0]))
        self.more = button("Find more like this", MORE_HELP, lambda: self._hand_over(SegmentController.find_more))
        self.shape = button("Use its shape", SHAPE_HELP, lambda: self._hand_over(SegmentController.take_shape))
        self.open = button("Open project…", "Open a project with its image", self._on_open)
        self.save = button("Save project as…", "Choose where every change is saved", self._on_save)
        self.export_labels = button("Export labels…", "Save labels that overlay the image", self._on_labels)
        self.export_table = button("Export table…", "Save the table as CSV", self._on_table)
        self.previous = button("◂ Previous image", STEP_HELP.format("previous"), lambda: controller.step(-1))
        self.next = button("Next image ▸", STEP_HELP.format("next"), lambda: controller.step(1))
        self._fill(
            self.banner.view,
            self.message.view,
            row(self.reopen, self.delete, self.merge, self.split),
            row(self.more, self.shape),
            self.place,
            row(self.open, self.save),
            row(self.export_labels, self.export_table),
            row(self.previous, self.next),
            keys={
                keys.UNDO_KEY: controller.undo,
                keys.SELECT_KEY: lambda: controller.attempt(self._select_under_cursor),
            },
        )
        self._body.native.layout().insertWidget(2, self.table, stretch=1)
        self.table.selectionModel().selectionChanged.connect(self._on_selection)
        self.table.clicked.connect(self._on_selection)
        self._connections.add(controller.changed, self.message.show)
        self._connections.add(controller.catalogue.changed, self.table.reload)
        self._connections.add(controller.keeper.changed, self._show)
        self.message.show(controller.status)
        self.table.reload()
        self._show()

    @property
    def _is_in_hand(self) -> bool:
        return self.controller.workspace.task is Task.OBJECTS

    def _close_controller(self) -> None:
        self.controller.close()

    def _show(self) -> None:
        keeper, chosen = self.controller.keeper, len(self.table.selected)
        self.banner.show()
        self.reopen.enabled = self.split.enabled = self.more.enabled = self.shape.enabled = chosen == 1
        self.delete.enabled, self.merge.enabled = chosen > 0, chosen > 1
        for control in (self.save, self.export_labels, self.export_table, self.previous, self.next):
            control.enabled = keeper.workspace.image is not None
        if keeper.ledger is not None and keeper.ledger.trouble:
            self.place.value = "The latest changes are not saved."
        elif keeper.path is None or autosaves.is_autosave(keeper.path):
            self.place.value = "Every change is autosaved."
        else:
            self.place.value = f"Every change is saved in {keeper.path.name}."
        self.place.tooltip = html.escape(str(keeper.path or autosaves.folder()))

    def _on_selection(self, *_: object) -> None:
        if len(selected := self.table.selected) == 1:
            self.controller.show(selected[0])
        self._show()

    def _select_under_cursor(self) -> None:
        workspace = self.controller.workspace
        id = id_under_cursor(self._viewer, workspace.source(), workspace.ensure_objects().layer)
        self.table.select([*{*self.table.selected} ^ {id}])
        self.table.reveal(id)
        workspace.ensure_objects().layer.selected_label = id
        self._come_forward()
        self._show()

    def _on_reopen(self) -> None:
        id = self.table.selected[0]
        self.controller.attempt(lambda: self._summon("Segment").controller.reopen(id))

    def _hand_over(self, action: Callable[[SegmentController], object]) -> None:
        self.controller.show(self.table.selected[0])  # That makes it the example.
        self.controller.attempt(lambda: action(self._summon("Segment").controller))

    def _on_open(self) -> None:
        if path := ask_to_open(self, "Open a project", image_path(self.controller.workspace).parent, PROJECTS):
            self.controller.open_project(path)

    def _on_save(self) -> None:
        if path := ask_for_project_path(self, self.controller.keeper):
            self.controller.save_project(path, overwrite=True)

    def _on_labels(self) -> None:
        first = LIKE_FORMAT.get(suffix_of(image_path(self.controller.workspace)), "OME-TIFF")
        formats = {first: LABEL_FORMATS[first]} | LABEL_FORMATS
        if path := ask_to_save(self, "Export the labels", self._proposal("labels"), formats):
            self.controller.export_labels(path, overwrite=True)

    def _on_table(self) -> None:
        if path := ask_to_save(self, "Export the table", self._proposal("objects"), {"CSV": ".csv"}):
            self.controller.export_table(path, overwrite=True)

    def _proposal(self, word: str) -> Path:
        """It has no dot, so that the dialog adds the chosen format's suffix."""
        image = image_path(self.controller.workspace)
        return image.with_name(f"{stem_of(image).replace('.', '_')}_{word}")
