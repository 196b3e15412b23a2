"""Several run folders side by side: which conditions answer to which, and how they differ."""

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
    """Conditions of one name, by the number of their run. Runs of one condition each all match."""
    if all(len(run.settings) == 1 for run in runs):
        return [{k: next(iter(run.settings)) for k, run in enumerate(runs)}]
    lines: dict[str, dict[int, str]] = {}
    for k, run in enumerate(runs):
        for name in run.settings:
            lines.setdefault(name, {})[k] = name
    return list(lines.values())


def circumstances(run: Run) -> dict[str, Any]:
    """What can set two runs apart, beside their settings."""
    found = {"seeds": f"{run.seeds.start} to {run.seeds.stop - 1}"}
    for path in sorted(run.path.glob("code*/**/*")):
        name = path.relative_to(run.path).as_posix()
        in_a_setting = DIGEST.search(name if path.suffix == ".py" else path.name)
        if path.is_file() and "__pycache__" not in path.parts and not in_a_setting:
            found[name] = f"digest {hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
    found |= {f"{name} version": own for name, own in run.manifest["versions"].items()}
    return found | {"processor": run.manifest["hardware"]["processor"]}
