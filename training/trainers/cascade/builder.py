"""Runs the phases for some learners of a population, and installs the winning candidates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, Steps, group, named
from slotlab.tasks.sampler import Purpose, hashed, uniforms
from slotlab.training.setup import Setup
from slotlab.training.trainers.cascade.batches import Batches
from slotlab.training.trainers.cascade.phases import PATIENCE, TOTALS, Candidates, Outputs
from slotlab.training.trainers.cascade.settings import Phases
from slotlab.training.types import Rows

Floats = NDArray[np.float32]

ROOM = 12  # a kernel serves so many sizes. Padding with zeros changes no bit of a result


class Builder:
    def __init__(
        self, setup: Setup, settings: Phases, backend: Backend, batches: Batches, arrays: Population
    ) -> None:
        self.setup, self.backend, self.batches, self.arrays = setup, backend, batches, arrays
        self.settings, self.cases, self.outputs = settings, setup.epoch_steps, setup.task.outputs
        self.model: Any = setup.learner.template

    def units(self, rows: Rows) -> Rows:
        return np.asarray(self.setup.units(self.arrays, rows))

    def train_outputs(self, rows: Rows, limit: Rows) -> tuple[Rows, dict[str, Floats], Steps]:
        """Runs an output phase, and gives its epochs and its last epoch's totals and residuals."""
        settings, task, width = self.settings, self.setup.task, self._width(rows)
        kept = {"weights/readout": "weights/readout"}
        kept |= {f"optimizer/readout/{key}": f"cascade/{key}" for key in ("move", "slope")}
        population = {key: self.arrays[home][rows, :, :width] for key, home in kept.items()}
        totals = np.zeros((len(rows), len(TOTALS)), np.float32)
        population |= {"weights/totals": totals, "optimizer/totals": totals}
        tolerances = [s.task.tolerance or settings.tolerance for s in self.setup.curriculum.stages]
        numbers = {
            "rate/readout": settings.output_rate / self.counted(rows),
            "tolerance": np.take(tolerances, self.arrays["curriculum/stage"][rows]),
            "decay": settings.output_decay,
            "patience": settings.output_patience,
            "change": settings.output_change,
            "limit": np.minimum(limit, settings.phase_epochs),
        }
        phase = Outputs(self.cases, width, self.outputs, task.regression)
        cases = {key: getattr(self.batches, key)[rows].T for key in ("target", "counted", "held")}
        after, records = self._run(phase, rows, population, numbers, cases)
        for key, home in kept.items():
            self.arrays[home][rows, :, :width] = after[key]
        epochs = self._spent(rows, after, self.outputs * self._fan_in(rows))
        return epochs, dict(zip(TOTALS, after["optimizer/totals"].T, strict=True)), records

    def add_unit(self, rows: Rows, limit: Rows, residuals: Steps) -> Rows:
        """Trains a pool for each learner and installs its best unit. Gives the epochs taken."""
        settings, model, width = self.settings, self.model, self._width(rows)
        covariance = settings.score == "covariance"
        fan_in, counted = self._fan_in(rows), self.counted(rows)
        residual, scale = self._scaled(rows, residuals)
        population, descendant = self._pool(rows, width)
        rate = settings.candidate_rate / (counted * fan_in)
        numbers = {
            **dict.fromkeys(["rate/incoming", "rate/loop"], rate),
            "rate/outgoing": settings.output_rate / counted,
            "counted": counted,
            "decay": settings.candidate_decay,
            "patience": settings.candidate_patience,
            "change": settings.candidate_change,
            "limit": np.minimum(limit, settings.phase_epochs + covariance),
        }
        later = np.broadcast_to(np.arange(self.cases)[:, None] > 0, (self.cases, len(rows)))
        cases = {"residual": residual, "counted": self.batches.counted[rows].T, "later": later}
        shape = self.cases, width, self.outputs
        phase = Candidates(*shape, model.activation, model.recurrent, covariance)
        after, records = self._run(phase, rows, population, numbers, cases)
        epochs = self._spent(rows, after, settings.pool * (fan_in + self.outputs + model.recurrent))

        arrays, units = self.arrays, self.units(rows)
        best = np.nan_to_num(after["optimizer/score"], nan=-np.inf).argmax(1)
        at = np.arange(len(rows)), best
        arrays["weights/hidden"][rows, units, :width] = after["weights/incoming"][at]
        if model.recurrent:
            arrays["weights/loops"][rows, units] = after["weights/loop"][at]
        arrays["weights/readout"][rows, :, fan_in] = -after["optimizer/shares"][at] * scale[:, None]
        arrays["fixed/model/installed"][rows, units] = 1
        arrays["fixed/model/gaussian"][rows, units] = population["fixed/gaussian"][at]
        arrays["cascade/depth"][rows, units] = arrays["cascade/depth"][rows].max(1) + descendant[at]
        self.batches.seen[rows, fan_in] = records["value"][:, best, at[0]].T
        return epochs

    def _pool(self, rows: Rows, width: int) -> tuple[Population, NDArray[np.bool_]]:
        """Newborn candidates, and which of them would start a new layer.

        In a mixed pool the even-numbered candidates are sigmoid. The first half are the siblings.
        """
        settings, model, depth = self.settings, self.model, self.arrays["cascade/depth"][rows]
        number, shape = np.arange(settings.pool), (len(rows), settings.pool)
        counter = hashed(self.arrays["seed"][rows], Purpose.NEW_SLOT, self.units(rows))
        draws = uniforms(counter, 1 + self.outputs + width, settings.pool).T
        initial = (2 * draws - 1) * model.init_range
        loop, outgoing, incoming = np.split(initial, [1, 1 + self.outputs], 2)

        deepest = depth.max(1, keepdims=True)
        sibling = (number < (settings.pool // 2 if settings.siblings else 0)) & (deepest > 0)
        in_deepest = np.pad(depth == deepest, [(0, 0), (self.batches.inputs, 0)])[:, None, :width]
        installed = np.arange(width) < self._fan_in(rows)[:, None, None]
        connected = installed & ~(sibling[..., None] & in_deepest)
        weights = {"incoming": incoming * connected}
        weights |= {"loop": loop[..., 0]} if model.recurrent else {}
        learnt = weights | ({"outgoing": outgoing} if settings.score == "error" else {})
        population = named("weights", {"outgoing": 0 * outgoing} | learnt)
        for name, weight in learnt.items():
            population |= {f"optimizer/{name}/{key}": 0 * weight for key in ("move", "slope")}
        population |= {"optimizer/shares": 0 * outgoing, "optimizer/score": np.zeros(shape)}
        population |= {"weights/totals": np.zeros(shape)} if settings.score == "error" else {}
        population |= {"state/value": np.zeros(shape)} if model.recurrent else {}
        gaussian = number % 2 if model.activation == "mixed" else model.activation == "gaussian"
        favour = np.where(sibling | ~sibling.any(1, keepdims=True), 1, settings.descendant_factor)
        gaussian = np.broadcast_to(gaussian, shape)
        fixed = {"connected": connected, "gaussian": gaussian, "favour": favour}
        return population | named("fixed", fixed), ~sibling

    def _scaled(self, rows: Rows, residuals: Steps) -> tuple[Floats, Floats]:
        """The residuals that the candidates see, and the scale of the best one's output weights.

        Each learner's sums run along an axis of its own, so their bits never depend on the block.
        """
        covariance, cases = self.settings.score == "covariance", self.counted(rows)[:, None, None]
        errors = np.ascontiguousarray(residuals["residual" if covariance else "apart"].T, float)
        squares = np.square(errors).reshape(len(rows), -1).sum(1)[:, None, None] + 1e-30
        if covariance:
            means = errors.sum(2, keepdims=True) / cases
            centred = errors - means * self.batches.counted[rows, None]
            return (centred / squares).T, np.ones(len(rows), np.float32)
        spread = np.sqrt(squares / cases)
        return (errors / spread).T, spread[:, 0, 0]

    def _run(
        self,
        phase: Outputs | Candidates,
        rows: Rows,
        population: Population,
        numbers: dict[str, Any],
        cases: Steps,
    ) -> tuple[Population, Steps]:
        rule, patience = phase.rule, dict.fromkeys(PATIENCE, 0) | {"deadline": np.inf}
        each = named("fixed", numbers | {"mu": self.settings.mu}) | named("optimizer", patience)
        population = population | {key: np.broadcast_to(v, len(rows)) for key, v in each.items()}
        population = {key: array.astype(np.float32) for key, array in population.items()}
        cases = cases | {"seen": self.batches.seen[rows, : rule.case_shapes["seen"][0]].T}
        engine = self.backend.engine(self.setup.computation(phase, rule, lambda: population))
        return engine.repeat(population, cases, until="optimizer/done")

    def _spent(self, rows: Rows, after: Population, connections: Rows) -> Rows:
        """Counts a phase. Each connection is used once forwards, and once for its gradient."""
        epochs = after["optimizer/epochs"].astype(np.int64)
        progress = group(self.arrays, "progress")
        progress["epochs"][rows] += epochs
        progress["multiply_adds"][rows] += 2 * connections * self.cases * epochs
        return epochs

    def _fan_in(self, rows: Rows) -> Rows:
        return self.batches.inputs + self.units(rows)

    def _width(self, rows: Rows) -> int:
        units = int(self.units(rows).max())
        room = ROOM << (units // ROOM).bit_length() if units >= ROOM // 2 else ROOM // 2
        return self.batches.inputs + min(room, self.setup.learner.units)

    def counted(self, rows: Rows) -> Floats:
        return np.asarray(np.maximum(self.batches.counted[rows].sum(1), 1))
