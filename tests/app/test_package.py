import os
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest

import slotlab
from slotlab.reports.store.release import RELEASE

ROOT = Path(__file__).parents[2]
FOLDERS = ("app", "engine", "models", "reports", "studies", "tasks", "training")


def test_no_folder_has_over_20_source_files():
    sizes = Counter(path.parent for name in FOLDERS for path in (ROOT / name).rglob("*.py"))
    assert {folder: size for folder, size in sizes.items() if size > 20} == {}


def test_the_release_is_the_packages_version():
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] == RELEASE


@pytest.mark.slow
def test_ray_is_imported_only_when_it_is_used():
    script = (
        "import sys, slotlab.cli, slotlab.launch, slotlab.pipeline; print('ray' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.slow
def test_a_wheel_runs_outside_the_checkout_beside_a_users_own_models(tmp_path, write):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    install = [
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        source,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {
        "bin",
        "slotlab",
    }

    write("models/__init__.py", "raise ImportError('the user’s own')")
    script = (
        "import slotlab; print(slotlab.__file__)\n"
        "slotlab.run('12ax', seeds=2, set={'training.max_epochs': 2}, local=True, quiet=True)"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    shown = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert shown.startswith(str(site))
    assert len(slotlab.load("runs/12ax").results) == 8
    assert Path("runs/12ax/report.html").is_file()
