import numpy as np
import pytest

from napari_graphseg import InputError
from napari_graphseg.io.swc import Swc, read_swc, write_swc

FORK = "1 1 0 0 0 2 -1\n2 3 3 4 0 1 1\n3 3 3 4 12 1 2\n4 3 6 8 0 0.5 2\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "tree.swc").write_bytes(text.encode())
        return read_swc(tmp_path / "tree.swc")

    return read


@pytest.mark.parametrize(
    "text",
    [
        FORK,
        "\ufeff# a comment\r\n\r\n" + FORK.replace("\n", " # more\r\n").replace(" ", "\t "),
        FORK.replace(" ", ","),
        FORK.replace(" ", ", "),
        FORK.replace("\n", " 0 extra\n"),
        FORK.replace("-1", "0"),
        "0 1 0 0 0 2 -1\n1.0 3 3 4 0 1 0\n2 3 3 4 1.2e1 1 1\n3 3 6 8 0 .5 1",
        "70 3 3 4 0 1 9\n9 1 0 0 0 2 -1\n5 3 3 4 12 1 70\n6 3 6 8 0 0.5 70",
    ],
)
def test_the_ways_to_write_one_tree(read, text):
    (tree,) = read(text).trees
    assert tree.points.tolist() == [[0, 0, 0], [0, 4, 3], [12, 4, 3], [0, 8, 6]]
    assert tree.parents.tolist() == [-1, 0, 1, 1] and tree.types.tolist() == [1, 3, 3, 3]
    assert tree.length == 22
    assert tree.mean_radius == pytest.approx((5 * 1 + 12 * 1 + 5 * 0.75) / 22)  # The soma's does not count.


def test_a_round_trip_keeps_trees_frames_and_calibration(read, tmp_path):
    header = "# All positions and radii in microns\n# Voxel separation (x,y,z): 0.25, 0.5, 2\n"
    write_swc(tmp_path / "copy.swc", read(f"{header}# frame 3\n{FORK}# frame 0\n9 2 1 1 1 1 -1\n"))
    swc = read_swc(tmp_path / "copy.swc")
    assert (swc.unit, swc.voxel_size) == ("µm", (2, 0.5, 0.25))
    assert [(tree.frame, tree.length) for tree in swc.trees] == [((3,), 22), ((0,), 0)]
    assert np.array_equal(np.loadtxt(tmp_path / "copy.swc")[:4], np.loadtxt(FORK.splitlines()))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# nothing\n", "no nodes"),
        (FORK + "5 3 1 1 1 1", "Line 5"),
        (FORK + "5 3 1,5 1 1 1 1", "decimal points"),
        (FORK + "5 3 nan 1 1 1 1", "Line 5"),
        (FORK + "5.5 3 1 1 1 1 1", "whole numbers"),
        (FORK + "4 3 1 1 1 1 1", "id 4 again"),
        (FORK + "5 3 1 1 1 1 8", "parent 8"),
        (FORK + "5 3 1 1 1 1 6\n6 3 1 1 1 1 5", "loop"),
        (FORK + "5 3 1 1 1 1 5", "loop"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text)


def test_a_file_is_replaced_only_on_request_and_never_in_part(read, tmp_path):
    swc, path = read(FORK), tmp_path / "tree.swc"
    with pytest.raises(InputError, match="exists"):
        write_swc(path, swc)
    with pytest.raises(AttributeError):
        write_swc(path, Swc([*swc.trees, None]), overwrite=True)
    with pytest.raises(InputError, match="Cannot write"):
        write_swc(tmp_path / "missing" / "tree.swc", swc)
    assert path.read_text() == FORK
    write_swc(path, swc, overwrite=True)
    assert path.read_text().startswith("#") and list(tmp_path.iterdir()) == [path]
