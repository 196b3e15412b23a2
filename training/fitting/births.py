"""What a newborn takes from its training rows: their scaling and, if it stores them, the rows."""

import numpy as np

from slotlab.engine.rule import Population, named
from slotlab.tasks.data.rows import split_of
from slotlab.tasks.data.splits import TRAIN, Splits


def from_training_rows(lesson: Splits, models: Population) -> Population:
    splits = [split_of(lesson, seed) for seed in models["seed"].tolist()]
    each = list(map(lesson.scaling, splits))
    arrays = named("fixed/scaling", {key: np.stack([own[key] for own in each]) for key in each[0]})
    if "fixed/model/stored_inputs" not in models:
        return arrays
    data, keys = (
        lesson.data,
        [f"fixed/model/stored_{kind}" for kind in ("inputs", "targets", "known")],
    )
    inputs, targets, known = (models[key].copy() for key in keys)
    widths = [head.outputs for head in data.heads]
    classes = np.concatenate(
        [np.arange(len(h.classes))[-h.outputs :] if h.classes else [-1] for h in data.heads]
    )
    for k, (split, own) in enumerate(zip(splits, each, strict=True)):
        rows = split.rows[: min(inputs.shape[1], split.bounds[TRAIN, -1])]
        y = ((data.y[rows] - own["target_shift"]) * own["target_scale"]).repeat(widths, 1)
        inputs[k, : len(rows)] = np.nan_to_num((data.x[rows] - own["shift"]) * own["scale"])
        targets[k, : len(rows)] = np.where(classes < 0, np.nan_to_num(y), y == classes)
        known[k, : len(rows)] = ~np.isnan(y)
    return arrays | dict(zip(keys, (inputs, targets, known), strict=True))
