"""Finding the cases of a folder from names alone."""

from pathlib import Path

import pytest

from napari_graphseg import InputError
from napari_graphseg.io.cases import NOTES, FolderNotes, case_of, cases_in, mark_done
from napari_graphseg.io.channel_files import patterns_of


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "study" / "cases"


def touch(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def listed(folder):
    return "; ".join(
        " ".join([case.name, *case.channels, *([f"[{case.mask.name}]"] if case.mask else [])])
        for case in cases_in(folder)
    )


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a_0000.nii.gz a_0001.nii.gz b_0000.nii.gz b_0001.nii.gz", "a 0000 0001; b 0000 0001"),
        ("imagesTr/a_0000.png labelsTr/a.png labelsTs/a.tif", "a 0000 [a.png]"),
        ("p1_t1.nii p1_t1ce.nii p1_flair.nii p1_seg.nii p2_t2.nii", "p1 flair t1 t1ce [p1_seg.nii]; p2_t2"),
        (
            "B-1/B-1-t1c.nii B-1/B-1-t2f.nii B-1/B-1-seg.nii B-2/B-2-t1c.nii B-2/B-2-t2f.nii",
            "B-1 t1c t2f [B-1-seg.nii]; B-2 t1c t2f",
        ),
        ("k1/imaging.nii k1/segmentation.nii k2/imaging.nii", "k1 [segmentation.nii]; k2"),
        ("a_ch1.tif a_ch2.tif a_ch1_cp_masks.png a_ch1_flows.tif", "a ch1 ch2 [a_ch1_cp_masks.png]"),
        ("e_w1DAPI_s1.TIF e_w2GFP_s1.TIF e_w1DAPI_s2.TIF e_w2GFP_s2.TIF", "e_s1 w1DAPI w2GFP; e_s2 w1DAPI w2GFP"),
        ("C1-a.tif C2-a.tif", "a C1 C2"),
        ("gfp_m1_DAPI.tif gfp_m1_Cy5.tif", "gfp_m1 Cy5 DAPI"),
        ("images/a.tif images/b.tif masks/a.png", "a [a.png]; b"),
        ("a.tif masks/a_mask.png b_img.tif b_masks.tif", "a [a_mask.png]; b_img [b_masks.tif]"),
        ("a.1.tif a_1_labels.tif a_1_labels_nuclei.tif a_1_classes.tif a.1_overlay.png", "a.1 [a_1_labels.tif]"),
        ("face_mask.png lost_labels.tif", "face_mask"),
        ("a10.tif a2.tif a2.png", "a2.png; a2.tif; a10"),
    ],
)
def test_files_and_masks_are_found_by_name(folder, names, expected):
    touch(folder, names)
    assert listed(folder) == expected


@pytest.mark.parametrize(
    "names",
    [
        "img_0000.tif img_0001.tif img_0002.tif",
        "scan_0000.nii.gz scan_0001.nii.gz",
        "a_0000.tif a_0001.tif b_0000.tif b_0001.tif",
        "a_0001.nii a_0002.nii b_0001.nii b_0002.nii",
        "a_1.tif a_2.tif b_1.tif b_2.tif",
        "a_t1.tif a_t2.tif",
        "a_t1.nii a_t2.nii a_t3.nii",
        "plate_B1.tif plate_C1.tif plate_C2.tif",
        "c1.tif c2.tif",
        " ".join(f"a_c{number}.tif" for number in range(1, 12)),
    ],
)
def test_a_numbered_series_is_not_lumped(folder, names):
    touch(folder, names)
    assert [len(case.files) for case in cases_in(folder)] == [1] * len(names.split())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a_red.tif a_green.tif", "b_2_red.tif b_2_green.tif"),
        ("x_1_1.tif x_1_2.tif", "x_2_1.tif x_2_2.tif"),
        ("nuc-a.tif mem-a.png", "nuc-b.tif mem-b.png"),
        ("r1-p1sk1.tif r1-p2sk1.tif", "r2-p1sk1.tif r2-p2sk1.tif"),
        ("a.tif a_edges.tif", "b.tif b_edges.tif"),
        ("a.tif ../green/a.tif", "b.tif ../green/b.tif"),
    ],
)
def test_the_channels_of_one_case_carry_to_the_next(folder, first, second):
    touch(folder, f"{first} {second}")
    shown, expected = (tuple((folder / name).resolve() for name in names.split()) for names in (first, second))
    FolderNotes(patterns_of(shown)).write(folder)
    assert {case.files for case in cases_in(folder)} == {shown, expected}


def test_patterns_overrule_the_usual_names(folder):
    touch(folder, "a_gfp.tif a_rfp.tif drawn-a_gfp.png")
    FolderNotes((), "drawn-{case}.png").write(folder)
    assert listed(folder) == "a_gfp [drawn-a_gfp.png]; a_rfp"
    with pytest.raises(InputError, match="do not fit"):
        cases_in(folder, FolderNotes(("*_gfp.tif", "rfp.tif")))
    (folder / NOTES).write_text('{"done": "a"}')
    with pytest.raises(InputError, match=NOTES):
        cases_in(folder)


def test_states_and_the_folder_of_a_case(folder):
    touch(folder, "p1/t1.nii p1/t2.nii p2/t1.nii p2/t2.nii p2/t2.nii.graphseg p3/t1.nii p3/t2.nii")
    mark_done(folder, "p3")
    mark_done(folder, "p1")
    mark_done(folder, "p1", False)
    found, cases, case = case_of(folder / "p2" / "t2.nii")
    assert (found, case.name, case.project) == (folder, "p2", Path(folder, "p2", "t2.nii.graphseg"))
    assert [case.state for case in cases] == ["not begun", "begun", "done"]


def test_a_folder_of_case_folders_is_not_listed_again_for_each(monkeypatch, tmp_path):
    from napari_graphseg.io import cases

    for number in range(20):
        (tmp_path / f"patient{number}").mkdir()
        (tmp_path / f"patient{number}" / "scan.nii.gz").touch()
    listed, subfolders = [], cases._subfolders
    monkeypatch.setattr(cases, "_subfolders", lambda folder: listed.append(folder) or subfolders(folder))
    assert len(cases.cases_in(tmp_path)) == 20
    assert listed.count(tmp_path) <= 3


def test_a_mask_may_be_named_after_its_cases_folder(monkeypatch, folder):
    from napari_graphseg.io import cases

    touch(folder, "p1/ct.nii p2/ct.nii p3/ct.nii p3/p3_mask.nii labels/p1.nii labels/p2_seg.nii")
    looked_in, files_in = [], cases._files_in
    monkeypatch.setattr(cases, "_files_in", lambda folder: looked_in.append(folder.name) or files_in(folder))
    assert listed(folder) == "p1 [p1.nii]; p2 [p2_seg.nii]; p3 [p3_mask.nii]"
    assert looked_in.count("labels") <= 2
