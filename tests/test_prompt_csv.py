import re

import numpy as np
import pytest

import napari_graphseg as gs
from napari_graphseg.io.prompts.napari_csv import read_drawings

SHAPES = """index,shape-type,vertex-index,axis-0,axis-1
0,rectangle,0,3.25,4.125
0,rectangle,1,3.25,1030.5
0,rectangle,2,31.0,1030.5
0,rectangle,3,31.0,4.125
1,line,0,-1.5,7.0
1,line,1,9.0,7.0
"""
RECTANGLE = [[3.25, 4.125], [3.25, 1030.5], [31, 1030.5], [31, 4.125]]
HEADER, *ROWS = SHAPES.splitlines(keepends=True)
EUROPEAN = SHAPES.replace(",", ";").replace(".", ",")


def read(tmp_path, content):
    (path := tmp_path / "drawn.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_drawings(path)


@pytest.mark.parametrize(
    "content",
    [
        SHAPES,
        EUROPEAN,
        SHAPES.replace(",", ";"),
        SHAPES.replace(",", "\t").replace("\n", "\r"),
        "\ufeff" + SHAPES.upper().replace("\n", "\r\n"),
        'Nuclei, "day 3";;;;\n;;;;\n' + EUROPEAN.replace("\n", ";\n;;;;\n"),
        "sep=;\n" + EUROPEAN.replace("1030", "1.030"),
        re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', SHAPES),
        SHAPES.replace(",", " , "),
        HEADER + "".join(reversed(ROWS)),
    ],
)
def test_a_file_that_a_spreadsheet_saved_again_says_the_same(tmp_path, content):
    drawings = [(drawing.kind, drawing.vertices.tolist()) for drawing in read(tmp_path, content)]
    assert drawings == [("rectangle", RECTANGLE), ("line", [[-1.5, 7], [9, 7]])]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("index;axis-0;axis-1\n0;1,234;5\n", "Line 2 .* fraction or thousands"),
        ("index;axis-0;axis-1\n0;1,5;12.345.678\n", "Line 2 .* '12.345.678' under axis-1"),
        ("index;axis-0;axis-1\n0;1,5;2.5\n", "same decimal mark"),
        ("index;axis-0;axis-1\n0;1,5;02. Mai\n", "must be a number"),
        ("index,axis-0,axis-1\n0,1,5,2,5\n", "more cells"),
        ("index,axis-0,axis-1\n0,nan,2\n", "must be a number"),
        ("index,axis-0,axis-1\n0,1\n", "'' under axis-1"),
        ("index,axis-0,axis-1,axis-3\n0,1,2,3\n", "no column axis-2"),
        ("index,axis-0,axis-1,label\n0,1,2,Kern ä\n".encode("cp1252"), "UTF-8"),
        (SHAPES.encode("utf-16"), "UTF-8"),
        (HEADER, "no rows"),
        (HEADER + "".join(ROWS[:3]), "rectangle of 3 vertices"),
        (SHAPES + ROWS[1], "comes twice"),
        (SHAPES.replace("line", "star"), "Line 6 .* shape-type"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, content, cause):
    with pytest.raises(gs.InputError, match=cause):
        read(tmp_path, content)


def test_napari_s_own_points_are_read_with_their_labels(tmp_path):
    from napari_builtins.io import napari_write_points

    points = np.array([[1.0, 2.125, 3e-7], [4, 5, 6]])
    napari_write_points(str(tmp_path / "p.csv"), points, {"properties": {"label": np.array([2, 0])}})
    drawings = read_drawings(tmp_path / "p.csv")
    assert [(d.kind, d.label) for d in drawings] == [("click", "2"), ("click", "0")]
    assert np.array_equal(np.concatenate([d.vertices for d in drawings]), points)


def test_a_class_is_read_whatever_spaces_it_has(tmp_path):
    drawings = read(tmp_path, "index;axis-0;axis-1;Class\n0;1;2;left\xa0 lung\n1;3;4;7,0\n2;5;6;\n")
    assert [drawing.label_class for drawing in drawings] == ["left lung", "7", ""]


def test_a_spreadsheets_error_hides_no_click_and_accents_split_no_object(tmp_path):
    text = "index,axis-0,axis-1,label\n0,1,2,\u00e4\n1,3,4,a\u0308\n"
    assert {click.label for click in read(tmp_path, text)} == {"ä"}
    with pytest.raises(gs.InputError, match=r"Line 4 .* '#N/A'"):
        read(tmp_path, f"{text}#N/A,5,6,b\n")
