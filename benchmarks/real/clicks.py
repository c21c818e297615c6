"""The first click and the thirtieth.

`first` is the Dice from one click and no box, at a random voxel in the deeper half of the object, and `floods`
the share of those masks that are over five times too large. Then the annotator of annotate.py goes on for
thirty clicks. `harmful` is the share of them that break more voxels than they mend, and `broken` the
voxels broken for each one mended.
"""

import annotate
import annotators
import numpy as np
import report
from cases import UNSURE, Case, dice, load
from scipy import ndimage as ndi

import napari_graphseg as gs

CLICKS = 30
OBJECTS_A_CASE = 2


def first_click(case: Case, wanted: np.ndarray, random: np.random.Generator) -> dict:
    region = ndi.find_objects(wanted.astype(np.uint8))[0]
    depth = ndi.distance_transform_edt(np.pad(wanted[region], 1), case.voxel_size())
    point = random.choice(np.argwhere(depth >= depth.max() / 2)) - 1 + [s.start for s in region]
    found = gs.segment(case.image, [gs.Seeds([point])], spacing=case.spacing, channel_axis=case.channel_axis).mask
    return {"first": dice(found & (case.truth != UNSURE), wanted), "floods": float(found.sum() > 5 * wanted.sum())}


def corrections(case: Case, wanted: np.ndarray, random: np.random.Generator) -> dict:
    tool, box, clicks, changes = annotators.Graphseg(case, None), annotate.loose_box(wanted, random), [], []
    found = tool.segment(box, clicks) & (case.truth != UNSURE)
    while len(clicks) < CLICKS and (wrong := found != wanted).any():
        clicks.append(annotate.deepest_error(wrong & wanted, wrong & found, case.voxel_size()))
        found = tool.segment(box, clicks) & (case.truth != UNSURE)
        changes.append((np.count_nonzero(wrong & (found == wanted)), np.count_nonzero(~wrong & (found != wanted))))
    mended, broken = np.transpose(changes or [(1, 0)])
    return {"dice@30": dice(found, wanted), "harmful": np.mean(broken > mended), "broken": broken.sum() / mended.sum()}


def main() -> None:
    args, rows = report.arguments(__doc__, ["graphseg"]), []
    for case in load(args.data, [domain for domain in annotate.DOMAINS if domain != "photo"], args.only):
        random = case.random()
        for label in annotate.objects(case, random)[: None if case.domain == "medical-3d" else OBJECTS_A_CASE]:
            wanted = case.truth == label
            figures = first_click(case, wanted, random) | corrections(case, wanted, random)
            rows.append({"set": case.set, "domain": case.domain} | figures)
    report.summarise(rows, args.json)


if __name__ == "__main__":
    main()
