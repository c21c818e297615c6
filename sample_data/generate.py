"""Write the samples of `napari_graphseg.samples` beside this script: image, true labels and prompts."""

import json
from pathlib import Path

import tifffile

from napari_graphseg import Box, samples


def describe(prompt):
    if isinstance(prompt, Box):
        return {"box": {"start": prompt.start, "stop": prompt.stop}}
    return {"seeds": {"points": prompt.points.tolist(), "label": prompt.label}}


for sample in (samples.touching_nuclei(), samples.branching_neurite()):
    stem = Path(__file__).parent / sample.name.replace(" ", "_")
    metadata = {"axes": "ZYX"[-sample.image.ndim :], "unit": "um", "spacing": sample.spacing[0]}
    resolution = (1 / sample.spacing[-1], 1 / sample.spacing[-2])
    for path, data in ((f"{stem}.tif", sample.image), (f"{stem}_truth.tif", sample.truth)):
        tifffile.imwrite(path, data, imagej=True, resolution=resolution, metadata=metadata, compression="zlib")
    objects = ",\n".join(f"  {json.dumps([describe(prompt) for prompt in prompts])}" for prompts in sample.prompts)
    Path(f"{stem}_prompts.json").write_text(f"[\n{objects}\n]\n")
