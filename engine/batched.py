"""The torch back end: `vmap` over learners, on any device. It is the oracle and the fallback."""

import contextlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.func import vmap

from slotlab.engine.rule import (
    GROUPS,
    Population,
    Rule,
    Steps,
    Tensors,
    count,
    group,
    named,
    select,
)
from slotlab.engine.stand_ins import StandIns

FROZEN_STEPS = 32  # steps in one call of a run with frozen weights
CPU = torch.device("cpu")


class Batched:
    name = "torch"

    def __init__(self, rule: Rule, device: torch.device = CPU) -> None:
        self.rule, self.device = rule, device

    def hold(self, array: NDArray[Any]) -> Any:
        return array

    def load(self, population: Population) -> "BatchedCohort":
        return BatchedCohort(self, population)

    def repeat(self, population: Population, cases: Steps, until: str) -> tuple[Population, Steps]:
        cohort = self.load(population)
        tensors, case_tensors = cohort.uploaded(), cohort.uploaded(cases)
        records = cohort.advance(tensors, case_tensors, True)
        while not tensors[until].all():
            records = cohort.advance(tensors, case_tensors, True)
        return cohort.arrays, cohort.downloaded(tensors, records, True)

    def window(self, given: Tensors, learns: bool) -> Tensors:
        """One window, from learners' tensors and `case/...` to changed ones and `record/...`."""
        weights, fixed, optimizer = (group(given, k) for k in ("weights", "fixed", "optimizer"))
        weights = {key: weight.detach().requires_grad_(learns) for key, weight in weights.items()}
        # With any other layout, vmap may copy a weight for every row of a batch.
        cases = {key: t.movedim(-1, 0).contiguous() for key, t in group(given, "case").items()}
        with self._on_device(), torch.set_grad_enabled(learns):
            state, records = vmap(self._unroll)(weights, fixed, group(given, "state"), cases)
            after = named("state", state)
            after |= {f"record/{key}": record.movedim(0, -1) for key, record in records.items()}
            if learns:
                assert self.rule.update
                # Learners are independent, so the gradient of their sum is each one's own.
                loss = records["loss"].sum() / self.rule.window
                found = torch.autograd.grad(loss, [*weights.values()], materialize_grads=True)
                gradients = dict(zip(weights, found, strict=True))
                with StandIns():
                    weights, optimizer = vmap(self.rule.update)(
                        _detached(weights), gradients, optimizer, fixed
                    )
                after |= named("weights", weights) | named("optimizer", optimizer)
        return _detached(after)

    def _unroll(
        self, weights: Tensors, fixed: Tensors, state: Tensors, cases: Tensors
    ) -> tuple[Tensors, Tensors]:
        with StandIns():
            if not state:  # then the steps are independent, and can be taken all at once
                step = vmap(self.rule.step, in_dims=(None, None, None, 0))
                return {}, step(weights, fixed, state, cases)[1]
            records = []
            for case in zip(*cases.values(), strict=True):
                step_case = dict(zip(cases, case, strict=True))
                state, record = self.rule.step(weights, fixed, state, step_case)
                records.append(record)
        return state, {key: torch.stack([record[key] for record in records]) for key in record}

    def _on_device(self) -> contextlib.AbstractContextManager[Any]:
        """A context in which the tensors that a rule creates are on the device too."""
        return contextlib.nullcontext() if self.device == CPU else self.device


class BatchedCohort:
    """A cohort whose arrays are on the host between calls, and on the device during one."""

    def __init__(self, engine: Batched, population: Population) -> None:
        self.arrays = {key: np.array(array, order="C") for key, array in population.items()}
        self._engine, self._has_state = engine, bool(group(population, "state"))

    def train(self, cases: Steps) -> Steps:
        if count(cases) % (window := self._engine.rule.window):
            raise ValueError(f"{count(cases)} steps are not a whole number of windows of {window}")
        tensors = self.uploaded()
        return self.downloaded(tensors, self.advance(tensors, self.uploaded(cases), True), True)

    def run(self, cases: Steps) -> Steps:
        tensors = self.uploaded()
        return self.downloaded(tensors, self.advance(tensors, self.uploaded(cases), False), False)

    def kept(self, rows: NDArray[Any]) -> "BatchedCohort":
        return self._engine.load(select(self.arrays, rows))

    def uploaded(self, arrays: Steps | None = None) -> Tensors:
        """Copies on the device of these arrays, or by default of the learners' arrays."""
        arrays = arrays or {k: a for k, a in self.arrays.items() if k.partition("/")[0] in GROUPS}
        device = self._engine.device
        return {k: torch.from_numpy(np.array(a, np.float32)).to(device) for k, a in arrays.items()}

    def advance(self, tensors: Tensors, cases: Tensors, learns: bool) -> Tensors:
        """Take these steps, and return their records. `tensors` is updated in place."""
        steps, parts = len(next(iter(cases.values()))), []
        length = self._engine.rule.window if learns else FROZEN_STEPS if self._has_state else steps
        for start in range(0, steps, length):
            piece = {f"case/{key}": tensor[start : start + length] for key, tensor in cases.items()}
            after = self._engine.window(tensors | piece, learns)
            after = {key: tensor.clone() for key, tensor in after.items()}
            parts.append(group(after, "record"))
            tensors |= {key: tensor for key, tensor in after.items() if key in tensors}
        return {key: torch.cat([part[key] for part in parts]) for key in parts[0]}

    def downloaded(self, tensors: Tensors, records: Tensors, learnt: bool) -> Steps:
        for key, tensor in tensors.items():
            if key.startswith(("state/", "weights/", "optimizer/") if learnt else "state/"):
                self.arrays[key][...] = tensor.cpu().numpy()
        return {key: record.float().contiguous().cpu().numpy() for key, record in records.items()}


def _detached(tensors: Tensors) -> Tensors:
    return {key: tensor.detach() for key, tensor in tensors.items()}
