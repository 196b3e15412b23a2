"""The torch back end: `vmap` over learners. It is the oracle, and runs what lanes cannot."""

import numpy as np
import torch
from torch.func import vmap

from slotlab.engine.rule import Population, Rule, Steps, Tensors, count, group, named
from slotlab.engine.stand_ins import StandIns


class Batched:
    name = "torch"

    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def load(self, population: Population) -> "BatchedCohort":
        return BatchedCohort(self.rule, population)


class BatchedCohort:
    def __init__(self, rule: Rule, population: Population) -> None:
        self.arrays = {key: np.array(array, order="C") for key, array in population.items()}
        self._rule = rule

    def train(self, cases: Steps) -> Steps:
        window = self._rule.window
        if count(cases) % window:
            raise ValueError(f"{count(cases)} steps are not a whole number of windows of {window}")
        records = []
        for start in range(0, count(cases), window):
            weights = {key: w.requires_grad_() for key, w in self._group("weights").items()}
            with torch.enable_grad():
                records += self._steps(weights, cases, range(start, start + window))
                # Learners are independent, so the gradient of their sum is each one's own.
                loss = torch.stack([step["loss"] for step in records[-window:]]).sum() / window
            slopes = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
            records[-window:] = [_detached(step) for step in records[-window:]]
            weights, optimizer = vmap(self._rule.update)(
                _detached(weights),
                dict(zip(weights, slopes, strict=True)),
                self._group("optimizer"),
                self._group("fixed"),
            )
            self._store(named("weights", weights) | named("optimizer", optimizer))
        return _stacked(records)

    def run(self, cases: Steps) -> Steps:
        with torch.no_grad():
            return _stacked(self._steps(self._group("weights"), cases, range(count(cases))))

    def _steps(self, weights: Tensors, cases: Steps, steps: range) -> list[Tensors]:
        step = vmap(self._rule.step, in_dims=(0, 0, 0, -1))
        fixed, state = self._group("fixed"), self._group("state")
        records = []
        for t in steps:
            case = {key: torch.tensor(a[t], dtype=torch.float32) for key, a in cases.items()}
            with StandIns():
                state, record = step(weights, fixed, state, case)
            records.append(record)
        self._store(named("state", _detached(state)))
        return records

    def _group(self, name: str) -> Tensors:
        """Copies, so that storing one result cannot change what another was computed from."""
        return {key: torch.tensor(array) for key, array in group(self.arrays, name).items()}

    def _store(self, tensors: Tensors) -> None:
        for key, tensor in tensors.items():
            self.arrays[key][...] = tensor.numpy()


def _detached(tensors: Tensors) -> Tensors:
    return {key: tensor.detach() for key, tensor in tensors.items()}


def _stacked(records: list[Tensors]) -> Steps:
    return {
        key: torch.stack([step[key].movedim(0, -1) for step in records]).float().numpy()
        for key in records[0]
    }
