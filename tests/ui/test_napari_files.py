"""napari's own opening and saving, with the plugin installed."""

import numpy as np
import pytest
import tifffile
from image_files import noise, write_itk, write_ome_zarr
from napari.components import ViewerModel
from napari.layers import Labels
from npe2 import PluginManager

import napari_graphseg as gs


@pytest.fixture(autouse=True)
def plugins():
    PluginManager.instance().discover()


@pytest.mark.parametrize("data", [noise(5, 6), noise(2, 2, 2, 5, 6), -noise(5, 6).astype(np.int32)])
def test_napari_saves_with_its_own_writer(tmp_path, data):
    viewer = ViewerModel()
    viewer.add_image(noise(5, 6))
    viewer.add_layer(Labels(data, name="cells")).save(str(tmp_path / "a.tif"))
    viewer.layers.save(str(tmp_path / "all"))
    for path in (tmp_path / "a.tif", tmp_path / "all" / "cells.tif"):
        with tifffile.TiffFile(path) as file:
            assert not file.is_imagej
            assert np.array_equal(file.asarray(), data)


def test_a_folder_or_a_list_of_files_is_a_stack(tmp_path):
    data, paths = noise(11, 12, 14), [tmp_path / f"z{number}.tif" for number in range(11)]
    for path, plane in zip(paths, data, strict=True):
        tifffile.imwrite(path, plane)
    for given in (tmp_path, paths):
        [layer] = ViewerModel().open(given, stack=given is paths, plugin="napari-graphseg")
        assert np.array_equal(np.asarray(layer.data), data)


@pytest.mark.parametrize("name", ["a.nii", "a.zarr"])
def test_a_project_that_counts_an_axis_of_length_one_opens(desk, tmp_path, name):
    write_itk(tmp_path / "a.nii", noise(1, 20, 24))
    write_ome_zarr(tmp_path / "a.zarr", noise(2, 1, 20, 24))
    with gs.Project.create(tmp_path / "old.graphseg", gs.read_image(tmp_path / name).unsqueezed()) as project:
        project.paint((), np.s_[0:1, 1:3, 1:3], np.ones((1, 2, 2), int))
    desk.open_file(tmp_path / name)
    assert desk.project.image.shape == (20, 24)
    desk.workspace.load(tmp_path / "old.graphseg")
    desk.settle()
    assert np.count_nonzero(np.asarray(desk.objects)) == 4
