"""Finding all the other objects of an image in which five have been accepted.

`f1@50` and `f1@75` match found and true objects at that IoU. Objects under 30 voxels, and found objects
that lie mostly on unsure voxels, count for nothing. The time includes any learning.
`find-more` accepts every match of `find_similar` for the example of median size. `watershed` is a
threshold and a distance watershed, with the polarity and size of the examples.
"""

import itertools
import time

import numpy as np
import report
from cases import UNSURE, Case, load
from scipy import ndimage as ndi

SETS = [
    "axons_tem",
    "bbbc050",
    "cornea_cells",
    "ctc_dic_hela",
    "ctc_fluo_hela",
    "ctc_phase_psc",
    "dsb2018",
    "ecoli_phase",
    "fibroblasts_phase",
    "gland_membranes",
    "isbi2012",
    "monuseg",
]
EXAMPLES, CASES_A_SET, MIN_VOXELS = 5, 4, 30


def graphseg(case: Case, accepted: np.ndarray) -> np.ndarray:
    import napari_graphseg as gs

    return gs.segment_all(case.image, accepted, spacing=case.spacing, channel_axis=case.channel_axis).labels


def find_more(case: Case, accepted: np.ndarray) -> np.ndarray:
    import napari_graphseg as gs

    ids, sizes = np.unique(accepted[accepted > 0], return_counts=True)
    example, found = accepted == ids[np.argsort(sizes)[len(ids) // 2]], accepted.astype(np.int32)
    segmenter = gs.Segmenter(case.image, spacing=case.spacing, channel_axis=case.channel_axis)
    for number, match in enumerate(segmenter.find_similar(gs.Outline(example), gs.Occupied(accepted)), ids.max() + 1):
        view = found[match.result.region]
        view[(match.result.region_labels > 0) & (view == 0)] = number
    return found


def watershed(case: Case, accepted: np.ndarray) -> np.ndarray:
    from skimage import filters, morphology, segmentation

    size = case.voxel_size()
    grey = ndi.gaussian_filter(case.channels_last().mean(-1, dtype=np.float32), 1 / size)
    grey *= np.sign(grey[accepted > 0].mean() - grey.mean())
    radius = ndi.distance_transform_edt(accepted > 0, size).max()
    inside = ndi.binary_fill_holes(grey > filters.threshold_otsu(grey))
    depth = ndi.gaussian_filter(ndi.distance_transform_edt(inside, size), radius / 5 / size)
    return segmentation.watershed(-depth, ndi.label(morphology.local_maxima(depth))[0], mask=inside)


TOOLS = {"graphseg": graphseg, "find-more": find_more, "watershed": watershed}


def f1_scores(found: np.ndarray, truth: np.ndarray, accepted: np.ndarray) -> dict:
    def sizes(labels: np.ndarray, count: int) -> np.ndarray:
        return np.bincount(labels, minlength=count)

    found = np.unique(np.append(0, found), return_inverse=True)[1][1:].reshape(found.shape)
    scored, count = (truth != UNSURE) & (accepted == 0), found.max() + 1
    ours, theirs = found[scored], truth[scored].astype(int)
    our_sizes, their_sizes = sizes(ours, count), sizes(theirs, 1)
    is_ours = (our_sizes >= MIN_VOXELS) & (2 * our_sizes > sizes(found.ravel(), count))
    is_theirs = their_sizes >= MIN_VOXELS
    is_ours[0] = is_theirs[0] = False
    pairs, shared = np.unique(ours * len(their_sizes) + theirs, return_counts=True)
    a, b = np.divmod(pairs, len(their_sizes))
    iou = (shared / (our_sizes[a] + their_sizes[b] - shared))[is_ours[a] & is_theirs[b]]
    return {f"f1@{n}": 2 * np.count_nonzero(iou > n / 100) / (is_ours.sum() + is_theirs.sum()) for n in (50, 75)}


def main() -> None:
    args, rows = report.arguments(__doc__, list(TOOLS)), []
    cases = (case for case in load(args.data, ["microscopy-2d", "microscopy-3d"], args.only) if case.set in SETS)
    for _, members in itertools.groupby(cases, lambda case: case.set):
        crowded = (c for c in members if np.count_nonzero(np.bincount(c.truth[c.truth > 0]) >= 60) >= 2 * EXAMPLES)
        for case in itertools.islice(crowded, CASES_A_SET):
            ids = np.flatnonzero(np.bincount(case.truth[case.truth > 0]) >= 60)
            accepted = np.where(np.isin(case.truth, case.random().permutation(ids)[:EXAMPLES]), case.truth, 0)
            began = time.perf_counter()
            found = TOOLS[args.tool](case, accepted)
            elapsed = 1e3 * (time.perf_counter() - began)
            rows.append(
                {"set": case.set, "domain": case.domain, **f1_scores(found, case.truth, accepted), "image_ms": elapsed}
            )
    report.summarise(rows, args.json)


if __name__ == "__main__":
    main()
