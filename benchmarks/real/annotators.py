"""The project and its peers behind one interface, for annotate.py.

The seeded peers work on a crop, get a small brush dab for each click, and get one free dab deep
inside the object, since they cannot start without one. The project and SAM get the bare prompts.
"""

import functools
from typing import NamedTuple

import numpy as np
from cases import Case, around
from scipy import ndimage as ndi

Box = tuple[np.ndarray, np.ndarray]
OBJECT, BACKGROUND = 1, 2


class Click(NamedTuple):
    point: np.ndarray
    is_object: bool
    depth: float


class Annotator:
    max_ndim = 3

    def __init__(self, case: Case, free_dab: Click) -> None:
        self.case, self.free_dab = case, free_dab

    def segment(self, box: Box, clicks: list[Click]) -> np.ndarray:
        raise NotImplementedError


class Graphseg(Annotator):
    """Default settings, the same for every set."""

    method = "auto"

    @functools.cached_property
    def segmenter(self):
        import napari_graphseg as gs

        return gs.Segmenter(self.case.image, self.case.spacing, self.case.channel_axis, self.method)

    def segment(self, box, clicks):
        import napari_graphseg as gs

        seeds = [gs.Seeds([click.point], label=int(click.is_object)) for click in clicks]
        return self.segmenter.solve([gs.Box(*box), *seeds]).mask


class GraphsegGrabCut(Graphseg):
    method = "grabcut"


class GraphsegOneCut(Graphseg):
    method = "onecut"


class Seeded(Annotator):
    """Background outside the box, the free dab, and a dab for each click."""

    def segment(self, box, clicks):
        start, stop = box
        pixels = self.case.channels_last()
        region = around(start, stop, np.maximum((stop - start) // 4, 3), pixels.shape[:-1])
        corner = np.array([s.start for s in region])
        crop = pixels[region].astype(np.float32)
        crop = (crop - crop.min()) / max(float(np.ptp(crop)), 1e-9)
        self.inside = around(start - corner, stop - corner, 0, crop.shape[:-1])
        seeds = np.full(crop.shape[:-1], BACKGROUND, np.uint8)
        seeds[self.inside] = 0
        if seeds.max() == 0:
            seeds[..., [0, -1]] = BACKGROUND
        for click in [self.free_dab, *clicks]:
            dab = around(click.point - corner, click.point - corner + 1, 3, seeds.shape)
            offsets = (np.moveaxis(np.mgrid[dab], 0, -1) + corner - click.point) * self.case.voxel_size()
            seeds[dab][np.linalg.norm(offsets, axis=-1) < min(3.5, click.depth)] = (
                OBJECT if click.is_object else BACKGROUND
            )
        mask = np.zeros(pixels.shape[:-1], bool)
        mask[region] = np.where(seeds > 0, seeds == OBJECT, self.grow(crop, seeds))
        return mask

    def grow(self, crop: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Ellipse(Seeded):
    """Ignores the image: the floor that any method has to clear."""

    def grow(self, crop, seeds):
        axes = np.ogrid[tuple(slice(0, n) for n in seeds.shape)]
        radii = (
            ((x - (s.start + s.stop - 1) / 2) / (0.44 * (s.stop - s.start))) ** 2
            for x, s in zip(axes, self.inside, strict=True)
        )
        return sum(radii) <= 1


class GrabCut(Seeded):
    max_ndim = 2

    def grow(self, crop, seeds):
        import cv2

        rgb = np.ascontiguousarray(np.broadcast_to((255 * crop).astype(np.uint8), (*seeds.shape, 3)))
        state = np.array([cv2.GC_PR_FGD, cv2.GC_FGD, cv2.GC_BGD], np.uint8)[seeds]
        cv2.setRNGSeed(0)
        cv2.grabCut(rgb, state, None, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_MASK)
        return np.isin(state, (cv2.GC_FGD, cv2.GC_PR_FGD))


class Watershed(Seeded):
    def grow(self, crop, seeds):
        from skimage.segmentation import watershed

        return watershed(ndi.gaussian_gradient_magnitude(crop.mean(-1), 1.5 / self.case.voxel_size()), seeds) == OBJECT


class RandomWalker(Seeded):
    max_ndim = 2

    def grow(self, crop, seeds):
        from skimage.segmentation import random_walker

        smooth = ndi.gaussian_filter(crop, (1, 1, 0))
        return random_walker(smooth, seeds, beta=1000, mode="bf", channel_axis=-1) == OBJECT


class GrowCut(Seeded):
    """The engine of 3D Slicer's Grow from seeds (package itk-growcut)."""

    def grow(self, crop, seeds):
        import itk

        shape = (1,) * (3 - seeds.ndim) + seeds.shape
        image, labels = (np.pad(a.reshape(shape), 1, "edge") for a in ((1000 * crop.mean(-1)).astype(np.int16), seeds))
        image, labels = itk.image_from_array(image), itk.image_from_array(labels)
        growth = itk.FastGrowCut[type(image), type(labels)].New(Input=image, SeedImage=labels)
        growth.Update()
        return itk.array_from_image(growth.GetOutput())[1:-1, 1:-1, 1:-1].reshape(seeds.shape) == OBJECT


class Sam2(Annotator):
    """SAM 2.1 tiny on the CPU (packages torch, transformers). The image is embedded once a case."""

    max_ndim = 2
    embedded: tuple = (None, None)

    @staticmethod
    @functools.cache
    def model():
        from transformers import Sam2Model

        return Sam2Model.from_pretrained("facebook/sam2.1-hiera-tiny").eval()

    def embedding(self):
        import torch

        if Sam2.embedded[0] is not self.case:
            pixels = self.case.channels_last().astype(np.float32)
            pixels = np.broadcast_to((pixels - pixels.min()) / np.ptp(pixels), (*pixels.shape[:2], 3))
            pixels = torch.tensor((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(2, 0, 1)
            resized = torch.nn.functional.interpolate(pixels[None], (1024, 1024), mode="bilinear")
            Sam2.embedded = self.case, self.model().get_image_embeddings(resized)
        return Sam2.embedded[1]

    def segment(self, box, clicks):
        import torch

        shape = self.case.truth.shape

        def to_model(point):
            return (np.asarray(point) * 1024 / shape)[::-1].tolist()

        prompts = {"input_boxes": torch.tensor([[to_model(box[0]) + to_model(box[1])]])}
        if clicks:
            prompts["input_points"] = torch.tensor([[[to_model(click.point + 0.5) for click in clicks]]])
            prompts["input_labels"] = torch.tensor([[[int(click.is_object) for click in clicks]]])
            prompts["input_masks"] = self.logits
        with torch.no_grad():
            self.logits = self.model()(image_embeddings=self.embedding(), multimask_output=False, **prompts).pred_masks[
                0
            ]
        return (torch.nn.functional.interpolate(self.logits, shape, mode="bilinear")[0, 0] > 0).numpy()


TOOLS: dict[str, type[Annotator]] = {
    "graphseg": Graphseg,
    "graphseg-grabcut": GraphsegGrabCut,
    "graphseg-onecut": GraphsegOneCut,
    "ellipse": Ellipse,
    "grabcut": GrabCut,
    "watershed": Watershed,
    "random-walker": RandomWalker,
    "growcut": GrowCut,
    "sam2": Sam2,
}
