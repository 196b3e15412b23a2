"""How well a task variable can be read from a slot.

Each function takes `values`, as `[learner, feature, step]`, and `labels`, as `[learner, step]`,
with -1 at the steps that do not count. No learner's result depends on another's, even in its bits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.training.types import Floats

Labels = NDArray[np.integer[Any]]

FOLD = 50  # steps: the decoder is fitted and tested on alternate stretches of this length
RIDGE = 1e-4


def class_means(values: Floats, labels: Labels, classes: int) -> tuple[Floats, Floats]:
    """The means, `[learner, feature, class]`, and the counts, `[learner, 1, class]`."""
    member = (labels[..., None] == np.arange(classes)).astype(float)
    counts = np.ones((1, labels.shape[1])) @ member
    return values @ member / np.maximum(counts, 1), counts


def explained(values: Floats, labels: Labels, classes: int) -> Floats:
    """The share of the features' variance that lies between the classes."""
    means, counts = class_means(values, labels, classes)
    centre = (means * counts).sum(2, keepdims=True) / np.maximum(counts.sum(2, keepdims=True), 1)
    between = (np.square(means - centre) * counts).sum(2).sum(1)
    total = (np.square(values - centre) * (labels >= 0)[:, None]).sum(2).sum(1)
    return np.asarray(between / (total + RIDGE))


def readable(values: Floats, labels: Labels, classes: int) -> Floats:
    """A linear discriminant's accuracy on other steps: 0 is chance, and 1 is perfect.

    Each class counts equally. It is NaN where fewer than two classes occur.
    """
    fitting = np.arange(labels.shape[1]) // FOLD % 2 == 0
    fit, test = (np.ascontiguousarray(values[..., part]) for part in (fitting, ~fitting))
    known, truth = labels[:, fitting], labels[:, ~fitting]

    means, counts = class_means(fit, known, classes)
    spread = (fit - np.take_along_axis(means, known[:, None], 2)) * (known >= 0)[:, None]
    within = spread @ spread.mT / np.maximum(counts.sum(2, keepdims=True), 1)
    ridge = RIDGE * np.eye(values.shape[1]) * (1 + within)
    axes = np.linalg.solve(within + ridge, means)
    offset = np.where(counts > 0, (axes * means).sum(1, keepdims=True) / 2, np.inf)
    right = (test.mT @ axes - offset).argmax(2) == truth

    recall, tested = class_means(right[:, None].astype(float), truth, classes)
    present = ((counts > 0) & (tested > 0))[:, 0]
    kinds = np.where(present.sum(1) > 1, present.sum(1), np.nan)
    return np.asarray(np.maximum(((recall[:, 0] * present).sum(1) - 1) / (kinds - 1), 0))
