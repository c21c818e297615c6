import runpy
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from npe2 import PluginManifest
from skimage.io import imread

from napari_graphseg import samples
from napari_graphseg.io.overlay import write_overlay

ROOT = Path(__file__).parents[1]
MANIFEST = PluginManifest.from_distribution("napari-graphseg")


@pytest.mark.parametrize("generate", [samples.touching_nuclei, samples.branching_neurite])
def test_the_stored_samples_show_the_generated_objects(generate):
    sample = generate()
    stem = ROOT / "sample_data" / sample.name.replace(" ", "_")
    assert np.array_equal(tifffile.imread(f"{stem}_truth.tif"), sample.truth)
    assert np.corrcoef(tifffile.imread(f"{stem}.tif").ravel(), sample.image.ravel())[0, 1] > 0.6
    assert len(sample.prompts) == sample.truth.max()


@pytest.mark.parametrize("entry", MANIFEST.contributions.sample_data, ids=lambda entry: entry.key)
def test_each_sample_of_the_menu_opens(entry):
    command = next(command for command in MANIFEST.contributions.commands if command.id == entry.command)
    module, name = command.python_name.split(":")
    [(data, options, _)] = getattr(import_module(module), name)()
    assert ViewerModel().add_image(data, **options).ndim in (2, 3)


def test_the_demo_without_a_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "segment_sample.py"))
    output, truth = tmp_path / "graphseg-output", samples.touching_nuclei().truth
    labels = tifffile.imread(output / "labels.tif")
    assert (labels == truth)[(labels > 0) | (truth > 0)].mean() > 0.7
    assert imread(output / "overlay.png").shape == (512, 512, 3)
    assert (output / "readout.txt").read_text().count("lower bound") == truth.max()


def test_an_overlay_outlines_the_fullest_slice(tmp_path):
    image, labels = np.zeros((3, 512, 512)), np.zeros((3, 512, 512), int)
    image[2, :256], image[2, 0, 0], labels[2, 10:20, 10:20] = 1, np.nan, 1
    write_overlay(tmp_path / "overlay.png", image, labels)
    picture = imread(tmp_path / "overlay.png")
    assert [picture[place].tolist() for place in ((10, 15), (15, 15), (400, 15))] == [[255, 0, 0], [255] * 3, [0] * 3]
