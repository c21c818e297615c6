"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from scenes import ball

import napari_graphseg as gs
from napari_graphseg.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "sample_data", "sample_data")
    gs.write_labels("scan.nii.gz", ball((40, 100, 100), (20, 65, 65), 20, (2.5, 1, 1)).astype(np.uint8))
    Path("neuron.swc").write_text("1 1 0 0 0 1 -1\n2 3 5 0 0 1 1\n")
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_python_examples_run(page, folder, capsys):
    before = set(folder.iterdir())
    exec("\n".join(blocks(page, "python")), {})
    assert capsys.readouterr().out or set(folder.iterdir()) > before


def test_the_first_commands_run(folder):
    for line in blocks(ROOT / "docs/command-line.md", "sh")[0].replace("\\\n", "").splitlines():
        assert main(shlex.split(line)[1:]) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / name).resolve() if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
