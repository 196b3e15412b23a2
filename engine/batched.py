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

    def repeat(self, population: Population, cases: Steps, until: str) -> tuple[Population, Steps]:
        cohort = self.load(population)
        records = cohort.train(cases)
        while not cohort.arrays[until].all():
            records = cohort.train(cases)
        return cohort.arrays, records


class BatchedCohort:
    def __init__(self, rule: Rule, population: Population) -> None:
        self.arrays = {key: np.array(array, order="C") for key, array in population.items()}
        self._rule = rule

    def train(self, cases: Steps) -> Steps:
        window, update = self._rule.window, self._rule.update
        assert update
        if count(cases) % window:
            raise ValueError(f"{count(cases)} steps are not a whole number of windows of {window}")
        parts = []
        for start in range(0, count(cases), window):
            weights = {key: w.requires_grad_() for key, w in self._group("weights").items()}
            with torch.enable_grad():
                records = self._steps(
                    weights, {k: a[start : start + window] for k, a in cases.items()}
                )
                # Learners are independent, so the gradient of their sum is each one's own.
                loss = records["loss"].sum() / window
            slopes = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
            parts.append(_detached(records))
            weights, optimizer = vmap(update)(
                _detached(weights),
                dict(zip(weights, slopes, strict=True)),
                self._group("optimizer"),
                self._group("fixed"),
            )
            self._store(named("weights", weights) | named("optimizer", optimizer))
        return _joined(parts)

    def run(self, cases: Steps) -> Steps:
        with torch.no_grad():
            return _joined([self._steps(self._group("weights"), cases)])

    def _steps(self, weights: Tensors, cases: Steps) -> Tensors:
        def life(
            weights: Tensors, fixed: Tensors, state: Tensors, own: Tensors
        ) -> tuple[Tensors, Tensors]:
            if not state:  # then the steps are independent, and can be taken all at once
                with StandIns():
                    return vmap(self._rule.step, in_dims=(None, None, None, 0))(
                        weights, fixed, state, own
                    )
            records = []
            for case in zip(*own.values(), strict=True):
                with StandIns():
                    state, record = self._rule.step(
                        weights, fixed, state, dict(zip(own, case, strict=True))
                    )
                records.append(record)
            return state, {key: torch.stack([record[key] for record in records]) for key in record}

        tensors = {key: torch.tensor(array, dtype=torch.float32) for key, array in cases.items()}
        state, records = vmap(life, in_dims=(0, 0, 0, -1))(
            weights, self._group("fixed"), self._group("state"), tensors
        )
        self._store(named("state", _detached(state)))
        return {key: record.movedim(0, -1) for key, record in records.items()}

    def _group(self, name: str) -> Tensors:
        """Copies, so that storing one result cannot change what another was computed from."""
        return {key: torch.tensor(array) for key, array in group(self.arrays, name).items()}

    def _store(self, tensors: Tensors) -> None:
        for key, tensor in tensors.items():
            self.arrays[key][...] = tensor.numpy()


def _detached(tensors: Tensors) -> Tensors:
    return {key: tensor.detach() for key, tensor in tensors.items()}


def _joined(parts: list[Tensors]) -> Steps:
    return {
        key: torch.cat([part[key] for part in parts]).float().contiguous().numpy()
        for key in parts[0]
    }
