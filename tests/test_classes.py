from dataclasses import replace

import numpy as np
import pytest

from napari_graphseg.errors import InputError
from napari_graphseg.io.classes import LabelClass, read_classes, write_classes

CLASSES = (LabelClass("left kidney", 7, "#b96653", "Shift-1", "a1"), LabelClass("Läsion #2", 300, "#00ff0a"))
PLAIN = tuple(replace(each, key="", uid="") for each in CLASSES)
FILES = {
    "a.ctbl": "# Color table file a.ctbl\n# 3 values\n0 Background 0 0 0 0\n"
    "7 left_kidney 185 102 83 255\n300 Läsion_#2 0 255 10 128\n",
    "slicer.txt": "7\tleft_kidney\t185\t102\t83\t255\n\n300  Läsion #2  0 255 10 255  # A remark\n",
    "snap.txt": '####\n# ITK-SnAP Label Description File\n####\n    0     0    0    0   0  0  0    "Clear Label"\n'
    '    7   185  102   83        1  1  1    "left kidney"\n  300     0  255   10     0.50  1  0    "Läsion #2"',
    "a.CSV": '"LabelValue","Name","Color_R","Color_G","Color_B","Color_A"\n0,"Background",0,0,0,0\n'
    '7,"left kidney",185,102,83,255\n300,"Läsion #2",0,255,10,255\n',
    "terms.csv": "Color_R;Color_G;Color_B;LabelValue;Type_CodeMeaning;TypeModifier_CodeMeaning\n"
    "185;102;83;7;kidney;left\n0;255;10;300;Läsion #2;\n;;;;;\n",
}


def test_a_spreadsheets_error_hides_no_class_and_accents_are_composed(tmp_path):
    text = "LabelValue,Name,Color_R,Color_G,Color_B\n#2,off,0,0,0\n1,La\u0308sion,1,2,3\n"
    (path := tmp_path / "a.csv").write_text(text, "utf-8")
    assert [each.name for each in read_classes(path)] == ["Läsion"]
    path.write_text(f"{text}#REF!,liver,1,2,3\n", "utf-8")
    with pytest.raises(InputError, match=r"Line 4 .* '#REF!'"):
        read_classes(path)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
@pytest.mark.parametrize("name", FILES)
def test_files_of_other_programs(tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(FILES[name], encoding, newline=newline)
    assert read_classes(tmp_path / name) == PLAIN


@pytest.mark.parametrize("suffix", [".json", ".ctbl", ".txt", ".label"])
def test_what_is_written_is_read(tmp_path, suffix):
    write_classes(tmp_path / f"a{suffix}", CLASSES)
    with pytest.raises(InputError, match="exists"):
        write_classes(tmp_path / f"a{suffix}", CLASSES[:1])
    assert read_classes(tmp_path / f"a{suffix}") == (CLASSES if suffix == ".json" else PLAIN)


def test_each_program_gets_its_own_columns(tmp_path):
    for name, line in {"a.ctbl": '5 a_"b" 1 2 3 255', "a.txt": "5 1 2 3 1 1 1 \"a 'b'\""}.items():
        write_classes(tmp_path / name, [LabelClass('a "b"', 5, "#010203")])
        assert (tmp_path / name).read_text("utf-8").splitlines()[-1].split() == line.split()


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.ctbl", "# Title\n1 a 0 0 0 255\n\n1 b 0 0 0 255", "Line 4 of a.ctbl repeats the value 1 of line 2"),
        ("a.txt", '2 0 0 0 1 1 1 "a"\n2 0 0 0 1 1 1 "b"', "Line 2 of a.txt repeats the value 2"),
        ("a.csv", "LabelValue,Color_R,Color_G,Color_B\n1,0,0,0\n1,0,0,0", "Line 3 of a.csv repeats"),
        ("a.csv", "LabelValue,Color_R,Color_G,Color_B\n1,0.5,0,0", "Line 2 of a.csv has '0.5'"),
        ("a.csv", "id,name\n1,a", "column LabelValue"),
        ("a.ctbl", "70000 a 0 0 0 255", "Line 1 of a.ctbl: The value of a"),
        ("a.ctbl", "1 a 0 256 0 255", "256 in its colour"),
        ("a.txt", "# Color procedural file\n63 0 0.5 0.49", "Line 2 of a.txt is neither"),
        ("a.txt", "1 0 0 0 1 1 1", "Line 1 of a.txt is neither"),
        ("a.txt", "", "no classes"),
        ("a.json", '[{"name": "a", "value": 1, "color": "#000000"}]', "Class 1 of a.json must look like"),
        ("a.json", '{"liver": 1}', "not a list"),
        ("a.json", "[\n{", "not JSON.*line 2"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_classes(tmp_path / name)


def test_what_could_not_be_read_is_not_written(tmp_path):
    with pytest.raises(InputError, match="repeats the key Shift-1"):
        write_classes(tmp_path / "a.json", [CLASSES[0], replace(CLASSES[1], key="Shift-1")])
    with pytest.raises(InputError, match="End the name"):
        write_classes(tmp_path / "a.xml", CLASSES)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "change", [{"name": " "}, {"name": "a\nb"}, {"value": 0}, {"value": 65536}, {"value": 1.5}, {"colour": "red"}]
)
def test_a_class_checks_itself(change):
    with pytest.raises(InputError, match=next(iter(change))):
        replace(CLASSES[0], **change)


def test_a_class_has_one_spelling():
    label_class = LabelClass(" liver ", np.uint8(3), "#AABBCC")
    assert (label_class, type(label_class.value)) == (LabelClass("liver", 3, "#aabbcc"), int)
