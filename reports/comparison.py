"""Several run folders side by side: which of their conditions match, and how the runs differ."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from slotlab.reports.store.folder import Run

DIGEST = re.compile(r"-[0-9a-f]{12}\b")  # in the path of code whose setting shows any change


def labels_of(runs: Sequence[Run]) -> list[str]:
    labels = [run.path.name for run in runs]
    if len(set(labels)) < len(labels):
        return [f"{label} ({number})" for number, label in enumerate(labels, 1)]
    return labels


def lined_up(runs: Sequence[Run]) -> list[dict[int, str]]:
    """Groups of conditions with one name, each by run number. Single-condition runs all match."""
    if all(len(run.settings) == 1 for run in runs):
        return [{k: next(iter(run.settings)) for k, run in enumerate(runs)}]
    lines: dict[str, dict[int, str]] = {}
    for k, run in enumerate(runs):
        for name in run.settings:
            lines.setdefault(name, {})[k] = name
    return list(lines.values())


def circumstances(run: Run) -> dict[str, Any]:
    """What can differ between runs besides settings: seeds, code, versions and processor."""
    found = {"seeds": f"{run.seeds.start} to {run.seeds.stop - 1}"}
    for path in sorted(run.path.glob("code*/**/*")):
        name = path.relative_to(run.path).as_posix()
        in_a_setting = DIGEST.search(name if path.suffix == ".py" else path.name)
        if path.is_file() and "__pycache__" not in path.parts and not in_a_setting:
            found[name] = f"digest {hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
    found |= {f"{name} version": version for name, version in run.manifest["versions"].items()}
    return found | {"processor": run.manifest["hardware"]["processor"]}
