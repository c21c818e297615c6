import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_the_examples_run(page, capsys):
    text = (Path(__file__).parents[1] / page).read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    assert "optimal" in capsys.readouterr().out
