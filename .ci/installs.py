"""Install the last commit into a new, read-only environment outside the checkout, and test it there.

The Python that runs this is the one that is tried. Without a screen, run it under xvfb-run.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAIN_JOB = ["tests/test_samples.py", "tests/ui/test_window.py::test_box_correct_undo_and_accept"]
# Root ignores permissions unless it gives up this right.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if sys.platform == "linux" and not os.geteuid() else []


def companions(options):
    """What the tests need, and with `lowest` every dependency at its lowest version."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    lowest = [line.replace(">=", "==") for line in project["dependencies"] + extras["medical"]]
    return [f"napari[{options.qt}]", *extras["test"], *(lowest if options.lowest else extras["medical"])]


def install(python, folder, options):
    pip, source = [python, "-m", "pip", "--quiet"], f"git+{ROOT.as_uri()}"
    if options.source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, source], check=True)
        source = next(folder.glob("*.whl"))
    subprocess.run([*pip, "install", source, *companions(options)], check=True)


def protect(environment):
    for path in (environment, *environment.rglob("*")):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode & ~0o222)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", choices=["wheel", "git"], default="wheel")
    parser.add_argument("--qt", choices=["pyqt6", "pyside6"], default="pyqt6")
    parser.add_argument("--lowest", action="store_true", help="the lowest versions that pyproject.toml allows")
    parser.add_argument("--all", action="store_true", help="every test, not only the samples and the main job")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        venv.create(folder / "env", with_pip=True, symlinks=os.name != "nt")
        python = folder / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        install(python, folder, options)
        protect(folder / "env")
        subprocess.run(["git", "clone", "--quiet", ROOT, folder / "tests"], check=True)
        shutil.rmtree(folder / "tests/src")
        tests = [] if options.all else MAIN_JOB
        caches = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
        return subprocess.run(
            [*AS_A_USER, python, "-m", "pytest", "-q", *tests], cwd=folder / "tests", env=caches
        ).returncode


if __name__ == "__main__":
    sys.exit(main())
