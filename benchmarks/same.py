"""Runs every shipped study at a small size, at a commit and in the working tree, and compares them.

It exits with 1 if any bit of a table or a weight differs. Both sides run the working tree's study
files, through `slotlab.run`, with this Python and its libraries. A commit's runs are kept in
`build/same/`, and are made again only if the small studies change.
"""

import argparse
import hashlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import safetensors.numpy
import tomli_w

ROOT = Path(__file__).parents[1]
HOME = ROOT / "build/same"
PACKAGES = ("engine", "models", "reports", "studies", "tasks", "training")
SEEDS, MOST_EPOCHS = 3, 250
SMALL_SEARCH = {"trials": 2, "seeds": 2}
RUN = """
import pathlib, sys, slotlab
for study in map(pathlib.Path, sys.argv[2:]):
    slotlab.run(study, out=pathlib.Path(sys.argv[1], study.stem), local=True, quiet=True)
"""


def shrunk(table: dict[str, Any], name: str = "") -> dict[str, Any]:
    """A study, or a table of one, with few epochs and only the two ends of each grid."""
    small = {}
    for key, value in table.items():
        setting = key.rpartition(".")[2]
        if isinstance(value, dict):
            value = shrunk(value, name if name == "grid" else key)
        elif name == "grid":
            value = value[:: max(1, len(value) - 1)]
        elif setting == "max_epochs":
            value = min(value, MOST_EPOCHS)
        small[key] = value
    return small


def write_studies(folder: Path) -> list[Path]:
    """The small studies, and random tables in the shapes of the two that users must download."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    numbers, bases = random.random((1200, 57)), random.choice([*"ACGT"], (1200, 60))
    tables = {
        "optimisers-spambase": [[*row.round(3), int(row[:4].sum() > 2)] for row in numbers],
        "splice": [
            [{"A": "EI", "C": "IE"}.get(row[30], "N"), f"gene-{k}", "".join(row)]
            for k, row in enumerate(bases)
        ],
    }
    files = []
    for file in sorted((ROOT / "studies/shipped").glob("*.toml")):
        study = shrunk(tomllib.loads(file.read_text())) | {"seeds": SEEDS}
        study |= {"contrasts": [], "published": []}  # they may name conditions that were cut
        if file.stem in tables:
            data = folder / f"{file.stem}.csv"
            data.write_text("".join(",".join(map(str, row)) + "\n" for row in tables[file.stem]))
            study["task"]["path"] = str(data)
        if "search" in study and "tuned" not in study:
            study["search"] |= SMALL_SEARCH
        files.append(folder / file.name)
        files[-1].write_text(tomli_w.dumps(study))
    return files


def start(source: Path, out: Path, studies: list[Path]) -> subprocess.Popen[bytes]:
    """Runs the studies with the slotlab whose source is in `source`."""
    shutil.rmtree(package := out / "site/slotlab", ignore_errors=True)
    package.mkdir(parents=True)
    for path in [*(source / "app").iterdir(), *(source / name for name in PACKAGES)]:
        (package / path.name).symlink_to(path)
    for study in studies:
        shutil.rmtree(out / study.stem, ignore_errors=True)
    environment = os.environ | {"PYTHONPATH": str(package.parent), "OMP_NUM_THREADS": "1"}
    return subprocess.Popen([sys.executable, "-c", RUN, out, *studies], env=environment, cwd=out)


def contents(run: Path) -> Iterator[tuple[str, bytes]]:
    """Each column and array of a run folder, with its type. Only the machine's name is left out."""
    for file in run.rglob("*.parquet"):
        table = pq.read_table(file)
        yield f"{file.name}: the order of its columns", repr(table.column_names).encode()
        for name in set(table.column_names) - {"node"}:
            values = f"{table[name].type} {table[name].to_pylist()}"  # a float's repr is exact
            yield f"{file.name}: {name}", values.encode()
    for file in run.rglob("*.safetensors"):
        for name, array in safetensors.numpy.load_file(file).items():
            header = f"{array.dtype} {array.shape}".encode()
            yield f"{file.relative_to(run)}: {name}", header + array.tobytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("studies", nargs="*", help="only these")
    options = parser.parse_args()
    archive = subprocess.check_output(["git", "archive", options.commit], cwd=ROOT)
    studies = write_studies(HOME / "studies")
    digest = hashlib.sha256(b"".join([archive, *map(Path.read_bytes, studies)])).hexdigest()
    before, after = HOME / digest[:12], HOME / "working-tree"
    if unknown := set(options.studies) - {study.stem for study in studies}:
        sys.exit(f"No shipped study is called {min(unknown)}.")
    studies = [study for study in studies if study.stem in options.studies or not options.studies]
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(before / "source", filter="data")
    missing = [study for study in studies if not (before / study.stem / "report.html").exists()]
    processes = [start(before / "source", before, missing), start(ROOT, after, studies)]
    if {process.wait() for process in processes} != {0}:
        sys.exit("A study failed.")
    differing = 0
    for study in studies:
        old, new = (set(contents(side / study.stem)) for side in (before, after))
        names = sorted({name for name, _ in old ^ new})
        differing += bool(names)
        verdict = f"DIFFERS in {len(names)}: {'; '.join(names[:4])}" if names else "same bits"
        print(f"{study.stem:24} {len(new):6,} columns and arrays, {verdict}")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
