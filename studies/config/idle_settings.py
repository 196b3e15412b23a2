"""Refuses a setting that would have no effect, because of the settings around it.

These checks are for a study that is about to run. A saved run is opened without them.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from slotlab.studies.config.applying import section_settings
from slotlab.studies.config.changed_tasks import task_changes
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.overrides import Key
from slotlab.studies.config.row_checks import idle_settings as idle_on_rows
from slotlab.studies.config.settings import Table
from slotlab.studies.config.stream_defaults import TEST_STEPS
from slotlab.studies.errors import StudyError
from slotlab.training.trainer import Trainer

SECTIONS = ("task", "model", "training", "curriculum", "growth", "remedy", "analysis")

# Values that only say that something is off, which is as true where it was never on.
SWITCHED_OFF = {"training.patience": 0, "training.stop_when_solved": False, "analysis.seeds": 0}


class Arm:
    """A condition's tables, and its trainer, which is built only if a need asks for it."""

    def __init__(self, condition: Condition) -> None:
        self.condition, self.task, self.model = condition, condition.task, condition.model
        self.training, self.growth = condition.training, condition.growth
        self.analysis = condition.analysis

    @cached_property
    def trainer(self) -> Trainer:
        with self.condition.user_errors("model"):
            return self.condition.trainer()

    @cached_property
    def idle_on_rows(self) -> dict[str, str]:
        return idle_on_rows(self.condition)

    @property
    def scored(self) -> bool:
        return self.trainer.curriculum.scored

    @property
    def analysed(self) -> bool:
        """Whether the net's slots are analysed, at its initial size."""
        return bool(self.analysis["seeds"] and self.trainer.analyses_slots)


class Need(NamedTuple):
    """What some settings need in order to have an effect."""

    keys: str  # the settings, separated by spaces
    is_met: Callable[[Arm], object]
    otherwise: str  # the reason that the message gives
    kinds: str = ""  # of the task or the model; empty for all


def _goes_on_when_solved(arm: Arm) -> bool:
    return bool(arm.training["after_solved"] or not arm.training["stop_when_solved"])


def _scores_streams(arm: Arm) -> bool:
    tasks = arm.trainer.curriculum.tasks.values()
    return arm.scored and not all(task.truth_table or task.training_rows for task in tasks)


def _rates_differ(arm: Arm) -> bool:
    held = arm.growth["rule"] != "none" and arm.growth["old_slots"] != "untouched"
    return bool(held or arm.growth["rate_decay"])


def _stores_runs(arm: Arm) -> bool:
    curriculum = arm.trainer.curriculum
    return not curriculum.openers[curriculum.drawn].all()


CASCADES = "cascade recurrent-cascade"
NEEDS = (
    Need("task.split_seed", lambda a: a.task["held_out"], "task.held_out is 0", "parity"),
    Need("task.split_seed", lambda a: a.task["lists"], "task.lists is 0", "serial-recall"),
    Need("task.codes", lambda a: a.task["cue"] == "scalar", 'task.cue is not "scalar"', "logic"),
    Need(
        "task.table_seed",
        lambda a: "random" in json.dumps(a.task["operators"]).lower(),
        "no operator is random",
        "logic",
    ),
    Need(
        "task.block",
        # A list of lengths also sets each operator's share of the final test.
        lambda a: not a.trainer.full_batch or not isinstance(a.task["block"], int),
        "a cascade leaves a block when it has learnt it",
        "logic",
    ),
    Need(
        "task.repeats",
        lambda a: not (a.trainer.full_batch and a.task["order"] == "interleaved"),
        "a cascade learns from all its cases at once",
        "logic",
    ),
    Need(
        "task.tasks task.functions",
        lambda a: a.task["extras"] != "none",
        'task.extras is "none"',
        "four-tasks peaks",
    ),
    Need("task.informative task.depth", lambda a: a.task["complex"], "complex is 0", "grammar"),
    Need("task.swap_responses", lambda a: False, "the response is the next word", "grammar"),
    Need(
        "task.sweep",
        lambda a: not (a.trainer.full_batch and a.trainer.task.truth_table),
        "a cascade learns from all its cases at once",
    ),
    Need(
        "task.memory_span training.state_noise",
        lambda a: a.trainer.learner.state_size,
        "the model has no state",
    ),
    Need(
        "model.heads",
        lambda a: a.model["heads"] != "separate" or len(a.trainer.curriculum.tasks) > 1,
        "there is only one task",
    ),
    Need(
        "model.writes_on",
        lambda a: a.model["update_gate"] or a.model["forget_gate"],
        "the update and forget gates are off",
        "gated-memory",
    ),
    Need("model.shows_on", lambda a: a.model["output_gate"], "its gate is off", "gated-memory"),
    Need("model.activation", lambda a: a.trainer.learner.units, "there is no hidden layer", "mlp"),
    Need("model.descendant_factor", lambda a: a.model["siblings"], "siblings is false", CASCADES),
    Need(
        "model.validation_patience",
        lambda a: a.model["validation"] or a.trainer.task.validation_rows,
        "no cases are held out for validation",
        CASCADES,
    ),
    Need(
        "model.tolerance",
        lambda a: not a.trainer.task.regression,
        "a regression has a tolerance of its own",
        CASCADES,
    ),
    Need(
        "training.criterion_epochs",
        lambda a: not a.training["criterion_streak"] or a.scored,
        "training.criterion_streak takes its place",
    ),
    Need(
        "training.probe_steps",
        lambda a: not a.trainer.task.truth_table,
        "a probe of this task asks every one of its cases",
    ),
    Need(
        "training.after_solved",
        lambda a: a.training["stop_when_solved"],
        "training.stop_when_solved is false",
    ),
    Need("training.probe_after_solved", _goes_on_when_solved, "a learner stops once it is solved"),
    Need(
        "curriculum.order",
        lambda a: len(a.condition.curriculum["stages"]) > 1,
        "there is only one stage",
    ),
    Need(
        "growth.rule",
        lambda a: a.growth["rule"] != "manual" or a.trainer.curriculum.final,
        "manual growth comes with a new sub-task, and there are no stages",
    ),
    Need(
        "growth.new_slots growth.old_slots growth.slowing growth.restart",
        lambda a: a.growth["rule"] != "none",
        'growth.rule is "none"',
    ),
    Need(
        "growth.max_slots growth.silent",
        lambda a: a.growth["rule"] != "none" and a.growth["new_slots"],
        "no slots are added",
    ),
    Need(
        "growth.slowing",
        lambda a: a.growth["old_slots"] == "slowed",
        'growth.old_slots is not "slowed"',
    ),
    Need("growth.restart", lambda a: a.growth["rate_decay"], "growth.rate_decay is 0"),
    Need("growth.hold_readout", _rates_differ, "no slot's rate ever changes"),
    Need(
        "remedy.temperature",
        lambda a: a.training["loss"] == "cross-entropy",
        "the loss is not cross-entropy",
    ),
    Need("remedy.span", _stores_runs, "each case of this task is one step"),
    Need(
        "analysis.seeds",
        lambda a: a.analysed or a.analysis["track"] or a.scored,
        "no slots are analysed, nothing is tracked, and there are no stages",
    ),
    Need(
        "analysis.steps analysis.max_slots analysis.used_above analysis.track analysis.every",
        lambda a: a.analysis["seeds"],
        "analysis.seeds is 0",
    ),
    Need(
        "analysis.steps",
        lambda a: a.analysed or a.analysis["track"],
        "no slots are analysed, and nothing is tracked",
    ),
    Need("analysis.max_slots", lambda a: a.trainer.learner.slots, "the model has no slots"),
    Need("analysis.used_above", lambda a: a.analysed, "no slots are analysed"),
    Need(
        "analysis.track",
        lambda a: "slots" not in a.analysis["track"] or a.analysed,
        "no slots are analysed",
    ),
    Need(
        "analysis.every",
        lambda a: (a.analysis["track"] or a.scored) and not a.trainer.full_batch,
        "nothing is tracked or scored at fixed intervals",
    ),
    Need("analysis.score_steps", _scores_streams, "no stage is scored on a stream"),
)


def check_settings_have_effect(
    conditions: Sequence[Condition], written: Sequence[Table], searched: Collection[Key]
) -> None:
    """Refuses a value that has no effect in any of the conditions that share it.

    `written` has each condition's tables before their defaults were filled in.
    """
    idle: dict[tuple[str, str], tuple[Condition, str]] = {}
    effective: dict[str, set[str]] = defaultdict(set)
    for condition, tables in zip(conditions, written, strict=True):
        arm = Arm(condition)
        for key, value in _chosen(condition, tables, searched):
            if (text := json.dumps(value)) not in effective[key]:
                if reason := _why_idle(arm, key):
                    idle.setdefault((key, text), (condition, reason))
                else:
                    effective[key].add(text)
        for key, value, reason in task_changes(condition):
            if reason:
                idle.setdefault((key, json.dumps(value)), (condition, reason))
            else:
                effective[key].add(json.dumps(value))
    for (key, text), (condition, reason) in idle.items():
        if text not in effective[key]:
            where = f"in condition '{condition.name}', " if len(conditions) > 1 else ""
            raise StudyError(f"{where}{key} would have no effect, since {reason}.")


def _why_idle(arm: Arm, key: str) -> str:
    if reason := arm.idle_on_rows.get(key):
        return reason
    kind = arm.condition.tables[key.partition(".")[0]].get("kind")
    needs = (n for n in NEEDS if key in n.keys.split() and (not n.kinds or kind in n.kinds.split()))
    return next((need.otherwise for need in needs if not need.is_met(arm)), "")


def _chosen(
    condition: Condition, written: Table, searched: Collection[Key]
) -> Iterator[tuple[str, Any]]:
    """The written settings that are not at a default, and that no search could bring into use."""
    varied = {key[0] for key in searched if key[0] != "training" or key[1] == "optimizer"}
    for section in SECTIONS:
        if section in varied or not condition.tables[section]:
            continue
        settings = section_settings(condition.tables, section, condition.code)
        for name, value in written[section].items():
            key = f"{section}.{name}"
            defaults = [SWITCHED_OFF.get(key), settings[name].default if name in settings else None]
            # A run folder spells out what a stream of blocks, or a cascade, has made the default.
            defaults += {"training.test_steps": [TEST_STEPS], "analysis.every": [1]}.get(key, [])
            if value not in defaults and (section, name) not in searched:
                yield key, value
