"""The trainer of cascade-correlation nets, and the settings that it takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population
from slotlab.models import MODELS
from slotlab.models.cascade import Cascade
from slotlab.tasks.task import Task
from slotlab.training.curriculum import Curriculum
from slotlab.training.loop import Context, Loop
from slotlab.training.remedies.remedy import BOUNDARIES
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table
from slotlab.training.trainer import Choice, Footprint, Options, Trainer
from slotlab.training.trainers.cascade.loop import CascadeLoop
from slotlab.training.trainers.cascade.settings import Phases

BATCH, LARGEST_BATCH = 1000, 20_000  # steps
EPOCHS_PER_ROUND = 8  # at least, as a rule
MOST_SIZES_DRAWN = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class CascadeTrainer(Trainer):
    description = "a cascade"
    refuses = {  # noqa: RUF012
        "growth.rule": "grows by itself, so it takes no growth.rule",
        "remedy": "takes no remedy",
        "mixed stages": "learns one stage's cases at a time, so they cannot be mixed",
        "analysis.track": "is trained in phases, which analysis.track cannot follow",
        "task.memory_span": "learns from whole batches, so it takes no task.memory_span",
        "extra targets": 'cannot train on extra targets. Set task.extras = "none"',
    }
    ModelSettings = Phases
    training_keys = ("epoch_steps", "max_epochs", "probe_steps", "test_steps", "engine")
    default_epochs, full_batch = 10_000, True

    phases: Phases

    @classmethod
    def suits(cls, choice: Choice) -> bool:
        return isinstance(choice.model, type) and issubclass(choice.model, Cascade)

    @classmethod
    def fields_from(cls, setup: Setup, options: Options) -> dict[str, Any]:
        return {"phases": Phases(**options.model)}

    @classmethod
    def resolved(
        cls, tables: Mapping[str, Any], written: Mapping[str, Any], curriculum: Curriculum
    ) -> dict[str, Any]:
        """An epoch is all the task's cases, if it has a fixed number. Scores follow every round."""
        model, given = tables["model"], written["training"].get("epoch_steps")
        recurrent = getattr(MODELS[model["kind"]], "recurrent")  # noqa: B009
        finite = [table for stage in curriculum.stages if (table := stage.task.truth_table)]
        cases = max((table.steps(recurrent) for table in finite), default=0)
        if rows := curriculum.task.training_rows:
            if model["validation"]:
                raise ValueError("takes its validation rows from task.validation, not the model's")
            if (cases := rows + curriculum.task.validation_rows) > LARGEST_BATCH:
                raise ValueError(
                    f"would have a batch of {cases:,} rows, and the limit is {LARGEST_BATCH:,}. "
                    "Set task.train and task.validation to fewer"
                )
        if model["validation"] and curriculum.final:
            raise ValueError("cannot use model.validation with stages")
        if cases and given not in (None, cases):
            raise ValueError(
                f"has all {cases:,} steps of this task in an epoch, so training.epoch_steps "
                f"cannot be {given:,}. Leave it out, or set it for the other conditions only"
            )
        if (steps := cases or given or BATCH) > LARGEST_BATCH:
            raise ValueError(
                f"would have {steps:,} steps in an epoch; the limit is {LARGEST_BATCH:,}"
            )
        distinct = len(finite[0].names) if finite else steps
        if 0 < model["validation"] * distinct < 1:
            raise ValueError(
                f"has a model.validation that holds out none of the {distinct:,} cases"
            )
        training = tables["training"] | {"epoch_steps": steps}
        return {"training": training, "analysis": tables["analysis"] | {"every": 1}}

    def start(self, population: Population, context: Context) -> Loop:
        return CascadeLoop(self, self.phases, population, context)

    @property
    def told(self) -> list[str]:
        return [BOUNDARIES] if self.curriculum.final else []  # since each stage brings a new batch

    def units(self, arrays: Population, rows: Any = slice(None)) -> Any:
        return arrays["fixed/model/installed"][rows].sum(1).astype(np.int64)

    def weights(self, arrays: Population) -> Any:
        """Places for units that were never installed do not count."""
        units, inputs = self.units(arrays), 1 + len(self.task.inputs)
        hidden = units * (inputs + self.learner.state_size) + units * (units - 1) // 2
        return hidden + self.task.outputs * (inputs + units)

    def epoch_steps_on(self, task: Task) -> int:
        table = task.truth_table
        return table.steps(self.learner.state_size > 0) if table else self.epoch_steps

    def footprint(self) -> Footprint:
        usual, inputs, units = super().footprint(), len(self.task.inputs), self.learner.units
        width = inputs + units + 4 * self.task.outputs
        return usual._replace(
            held=usual.held + self.epoch_steps * (width + self.phases.pool),
            curve_rows=min(4 * width, self.training.max_epochs),
            stops_early=False,
            probe_every=EPOCHS_PER_ROUND,
            slowdown=1 + units / (inputs + 7),
        )

    def examples(self, backend: Backend, learner: Population) -> dict[str, Table]:
        tables = super().examples(backend, learner)
        if traces := tables.get("traces"):  # places with no unit have nothing to show
            shown = (traces["activation"] != "hidden") | (traces["unit"] <= self.units(learner))
            tables["traces"] = {key: column[shown] for key, column in traces.items()}
        return tables

    def history(self, learner: Population) -> Iterator[tuple[int, nn.Module]]:
        module = self.learner.module(learner, 0)
        sizes = np.linspace(0, self.units(learner)[0], MOST_SIZES_DRAWN)
        for size in np.unique(sizes.round().astype(int)):
            readout = torch.tensor(learner["cascade/readouts"][0, size])
            module.get_parameter("readout").data[:] = readout
            yield size, module
