"""What `slotlab run --dry-run` prints. It writes nothing, and starts no Ray."""

import datetime
import math
from collections.abc import Iterator
from pathlib import Path

from slotlab.studies.cluster import cores
from slotlab.studies.config.study import Study
from slotlab.studies.execution.estimate import check_room, estimate
from slotlab.studies.storage.opening import choose_folder


def dry_run_lines(study: Study, out: Path | None, *, local: bool) -> Iterator[str]:
    folder, workers = choose_folder(study, out), 1 if local else cores()
    check_room(study, folder)
    most = estimate(study, workers, on_ray=not local)
    size = f"{len(study.conditions):,} conditions of {len(study.seeds):,} seeds"
    yield f"{study.name}: {size}, in {folder}"
    for condition in study.conditions:
        weights, epochs = condition.trainer().learner.parameters, condition.training["max_epochs"]
        ranges = study.search.spaces[condition.name].ranges if study.search else {}
        searched = f"; searching {', '.join(map('.'.join, ranges))}" if ranges else ""
        yield f"  {condition.name}: {weights:,} weights, up to {epochs:,} epochs{searched}"
    in_search = f", and {most.searching:,} in the search" if most.searching else ""
    yield f"Learners: {most.learners:,}{in_search}"
    yield f"At most, on {workers} of the cores here, from the start, if none is ever solved:"
    yield f"  Time:   {datetime.timedelta(seconds=math.ceil(most.seconds))}"
    yield f"  Memory: {most.memory / 1e9:,.1f} GB"
    yield f"  Disk:   {most.disk / 1e6:,.0f} MB"
