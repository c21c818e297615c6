"""Segment each nucleus of the sample volume from its box, and write labels, an overlay and the readout."""

from pathlib import Path

import numpy as np
import tifffile

import napari_graphseg as gs
from napari_graphseg.io.overlay import write_overlay
from napari_graphseg.samples import touching_nuclei

sample = touching_nuclei()
segmenter = gs.Segmenter(sample.image, sample.spacing)
labels = np.zeros(sample.image.shape, np.uint16)
readouts = []
for label, prompts in enumerate(sample.prompts, start=1):
    result = segmenter.solve([gs.Occupied(labels), *prompts])
    labels[result.mask] = label
    readouts.append(f"nucleus {label}: {result.mask.sum():,} voxels\n{result.readout()}\n")
    print(readouts[-1])

output = Path("graphseg-output")
output.mkdir(exist_ok=True)
depth, height, width = sample.spacing
metadata = {"axes": "ZYX", "spacing": depth, "unit": "um"}
tifffile.imwrite(output / "labels.tif", labels, imagej=True, resolution=(1 / width, 1 / height), metadata=metadata)
write_overlay(output / "overlay.png", sample.image, labels)
(output / "readout.txt").write_text("\n".join(readouts))
print(f"Wrote labels.tif, overlay.png and readout.txt to {output.resolve()}")
