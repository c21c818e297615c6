import highdicom as hd
import numpy as np
from dicom_files import picture, save, save_all, slices, values

import napari_graphseg as gs
from napari_graphseg.io.image import Image


def test_what_is_annotated_in_the_viewer_refers_to_its_series(desk, tmp_path):
    desk.open_file(save_all(slices(values(3, 20, 24)), tmp_path / "series"))
    desk.project.paint((), np.s_[1:2, 1:3, 1:3], np.ones((1, 2, 2), int))
    desk.project.export_labels(tmp_path / "a.seg.dcm")
    seg = hd.seg.segread(tmp_path / "a.seg.dcm")
    assert np.argwhere(seg.pixel_array).tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]
    assert seg.PerFrameFunctionalGroupsSequence[0].PlanePositionSequence[0].ImagePositionPatient == [10, -20, 32.5]


def test_a_project_that_was_made_on_inverted_values_opens(desk, tmp_path):
    path = save(picture(values(20, 24), colours="MONOCHROME1"), tmp_path / "a.dcm")
    then = Image(65535 - values(1, 20, 24), "ZYX", dict.fromkeys("ZYX", 1.0), "mm", path=path)
    with gs.Project.create(tmp_path / "old.graphseg", then) as project:
        project.paint((), np.s_[0:1, 1:3, 1:3], np.ones((1, 2, 2), int))
    desk.open_file(path)
    desk.workspace.load(tmp_path / "old.graphseg")
    desk.settle()
    assert np.count_nonzero(np.asarray(desk.objects)) == 4
