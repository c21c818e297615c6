#!/usr/bin/env python3
"""Set up what is missing, then run the demo or the tests. Needs only Python 3.11 or later."""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
HAS_SCREEN = sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
QT_PACKAGES = [
    *("libgl1", "libegl1", "libopengl0", "libgl1-mesa-dri", "libglx-mesa0", "libglib2.0-0", "libdbus-1-3"),
    *("libfontconfig1", "fonts-dejavu-core", "libx11-xcb1", "libxkbcommon-x11-0", "libxcb-cursor0", "libxcb-icccm4"),
    *("libxcb-image0", "libxcb-keysyms1", "libxcb-randr0", "libxcb-render-util0", "libxcb-shape0"),
]
XVFB_PACKAGES = ["xvfb", "xauth"]
SIDE_BY_SIDE = ["--numprocesses=2", "--dist=loadgroup"]
# Idle threads of these pools spin, which takes time from the other test process.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "LP_NUM_THREADS": "1"}


def install_debian_packages(packages):
    if not shutil.which("apt-get"):
        return
    # Unlike dpkg, this also knows a package that has been renamed and is now provided by another.
    plan = subprocess.run(["apt-get", "--simulate", "--no-upgrade", "install", *packages], capture_output=True)
    if plan.returncode or b"\nInst " in plan.stdout:
        print("Installing system packages:", *packages, flush=True)
        apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "--yes", "--no-upgrade", "--no-install-recommends", *packages], check=True)


def install_project():
    installed, wanted = ENVIRONMENT / "installed-pyproject.toml", (ROOT / "pyproject.toml").read_bytes()
    if installed.exists() and installed.read_bytes() == wanted:
        return
    if sys.base_prefix == "/usr":
        install_debian_packages(["python3-venv"])  # Debian's own Python comes without it.
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    subprocess.run([PYTHON, "-m", "pip", "install", "--no-compile", "--editable", ".[dev]"], cwd=ROOT, check=True)
    installed.write_bytes(wanted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["demo", "test"])
    parser.add_argument("options", nargs=argparse.REMAINDER, help="passed on to pytest")
    arguments = parser.parse_args()
    if HAS_SCREEN or arguments.job == "test":
        install_debian_packages(QT_PACKAGES if HAS_SCREEN else QT_PACKAGES + XVFB_PACKAGES)
    install_project()
    if arguments.job == "demo":
        command = [PYTHON, "examples/open_sample.py" if HAS_SCREEN else "examples/segment_sample.py"]
    else:
        os.environ.update(ONE_THREAD)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each process that a test starts compiles every import.
        screen = [] if HAS_SCREEN else ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1440x900x24"]
        command = [*screen, PYTHON, "-m", "pytest", *(arguments.options or SIDE_BY_SIDE)]
    return subprocess.run(command, cwd=ROOT).returncode


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        sys.exit(f"Set-up failed: {error}")
