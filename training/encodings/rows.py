"""The encoding of rows of data: each seed's scaling, and a loss and an error for each head."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from slotlab.engine.rule import Population, Steps, Tensors, group, named
from slotlab.tasks.data.dataset import Dataset
from slotlab.tasks.data.rows import RowTask, split_of
from slotlab.tasks.data.splits import TRAIN
from slotlab.tasks.sampler import Sample
from slotlab.training.encodings.encoding import Encoding, looked_up
from slotlab.training.encodings.scaled import Scaled
from slotlab.training.model.learner import Learner

STORED = [f"fixed/model/stored_{kind}" for kind in ("inputs", "targets", "known")]


@dataclass(frozen=True)
class RowEncoding(Encoding):
    independent, minibatch = True, 16

    task: RowTask

    @property
    def data(self) -> Dataset:
        return self.task.data

    @property
    def features(self) -> NDArray[np.float32]:
        return self.data.x

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {"x": (len(self.data.inputs),), "y": (len(self.data.heads),)}
        return shapes | {"response": (), "teach": ()} | ({"task": ()} if self.heads > 1 else {})

    def cases(self, sample: Sample) -> Steps:
        cases: Steps = {k: looked_up(getattr(self.data, k), sample.symbol) for k in ("x", "y")}
        cases |= {"response": sample.response, "teach": sample.trial_type}
        return cases | ({"task": sample.task} if self.heads > 1 else {})

    def each_head(self, outputs: Tensor, fixed: Tensors, case: Tensors) -> Tensors:
        """`losses`, `misses` and `known`, each as `[head]`. All are 0 where a target is missing.

        A miss is 1 for a wrong class, or a number's squared error in standard deviations.
        """
        known = (case["y"] == case["y"]) & (case["response"] >= 0)
        centred = case["y"].where(known, 0) - fixed["scaling/target_shift"]
        targets = centred * fixed["scaling/target_scale"]
        outputs, losses, misses, at, first = self.head(outputs, case), [], [], 0, 0
        for classes, run in itertools.groupby(self.data.heads, lambda head: len(head.classes)):
            heads = list(run)  # those that are alike are marked together
            given = outputs[at : (at := at + len(heads) * heads[0].outputs)].view(len(heads), -1)
            target = targets[first : (first := first + len(heads)), None]
            if classes:
                logits, right = self.loss.logits(given), target == torch.arange(classes)
                losses.append(self.loss.of(logits, right.float()))
                best, rival = (logits.where(side, -math.inf).amax(1) for side in (right, ~right))
                misses.append((~(best > rival)).float())
            else:
                losses.append((given - target).square().sum(1))
                misses.append(losses[-1].detach())
        marks = {"losses": torch.cat(losses), "misses": torch.cat(misses)}
        return {key: mark.where(known, 0) for key, mark in marks.items()} | {"known": known.float()}

    def marks(self, outputs: Tensor, fixed: Tensors, case: Tensors) -> Tensors:
        """The main head's loss and error. The gradient comes from every head that is taught."""
        each, tolerance = self.each_head(outputs, fixed, case), self.task.tolerance
        losses, miss = each["losses"], each["misses"][0]
        error = (~(miss < tolerance**2)).float() if tolerance else miss
        if len(losses) == 1:
            return {"loss": losses[0] * fixed.get("training/head_weights", [1])[0], "error": error}
        taught = case["teach"] != torch.where(torch.arange(len(losses)) == 0, 2.0, 1.0)
        total = (losses * taught * fixed.get("training/head_weights", 1)).sum()
        return {"loss": losses[0].detach() + (total - total.detach()), "error": error}

    def values(
        self, learners: Population, sample: Sample
    ) -> tuple[NDArray[Any], NDArray[Any] | None]:
        scaling = {key: array[:, None] for key, array in group(learners, "fixed/scaling").items()}
        x, y = self._standardised(sample.symbol.T, scaling)
        return x, y if self.task.regression else None

    def equipped(self, models: Population) -> Population:
        """Adds each learner's scaling and, if the model stores rows, its training rows."""
        splits = [split_of(self.task.splits, seed) for seed in models["seed"].tolist()]
        scalings, heads = list(map(self.task.splits.scaling, splits)), self.data.heads
        scaling = {key: np.stack([each[key] for each in scalings]) for key in scalings[0]}
        models = models | named("fixed/scaling", scaling)
        if STORED[0] not in models:
            return models
        inputs, targets, known = (models[key].copy() for key in STORED)
        classes = np.concatenate(
            [np.arange(len(h.classes))[-h.outputs :] if h.classes else [-1] for h in heads]
        )
        for k, split in enumerate(splits):
            rows = split.rows[: min(inputs.shape[1], split.bounds[TRAIN, -1])]
            inputs[k, : len(rows)], y = self._standardised(rows, scalings[k])
            y = y.repeat([head.outputs for head in heads], 1)
            targets[k, : len(rows)] = np.where(classes < 0, np.nan_to_num(y), y == classes)
            known[k, : len(rows)] = ~np.isnan(y)
        return models | dict(zip(STORED, (inputs, targets, known), strict=True))

    def held(self, learner: Learner, window: int) -> int:
        """Counts a learner's split, a piece of an epoch, and any rows that the model stores."""
        width = len(self.data.inputs) + len(self.data.heads)
        stored = sum(buffer.numel() for buffer in learner.template.buffers())
        return 2 * sum(self.task.splits.counts) + 2 * width * max(1024, window) + stored

    def exported(self, model: nn.Module, learners: Population, row: int) -> nn.Module:
        scaling = {key: array[row] for key, array in group(learners, "fixed/scaling").items()}
        return Scaled(model, scaling, self.data, self.heads)

    def _standardised(
        self, rows: NDArray[Any], scaling: Population
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        x = np.nan_to_num((self.data.x[rows] - scaling["shift"]) * scaling["scale"])
        return x, (self.data.y[rows] - scaling["target_shift"]) * scaling["target_scale"]
