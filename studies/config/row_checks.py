"""The settings that would have no effect on a task of rows, and those that would have a wrong one.

These checks are for a study that is about to run. A saved run is opened without them.
"""

from collections.abc import Sequence

from slotlab.models.mlp import BOUNDED, NEVER_NEGATIVE
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.tables.model import trainer_of
from slotlab.studies.config.tables.remedy import build_remedy
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.errors import StudyError, refuse_any
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.data.splits import VALIDATION
from slotlab.training.remedies.remedy import TASK

OF_PROBES = ("probe_when", "probe_every", "probe_after_solved", "probe_steps")
OF_SOLVING = ("criterion_epochs", "stop_when_solved", "after_solved", *OF_PROBES)
OF_DESCENT = ("learning_rate", "weight_decay", "clip", "input_noise", "schedule", "window")
OF_HEADS = ("extra_weight", "extra_rate", "head_weights", "head_rates")


def check_row_settings(conditions: Sequence[Condition]) -> None:
    for condition in conditions:
        check_rows_are_learnable(condition)
    _check_head_names(conditions)


def check_rows_are_learnable(condition: Condition) -> None:
    """Refuse a split, or a model, that would give a misleading score."""
    if not isinstance(task := build_task(condition.task), RowTask):
        return
    lead = f"in condition '{condition.name}',"
    for part in ("train", "validation", "test"):
        size = condition.task.get(part)
        if size == 1 and (part == "train" or isinstance(size, float)):
            rest = f"Set task.{part} = 0 for all the rows that the other parts of the split leave"
            one = f"Write task.{part} = 1 for one row, or a share below 1"
            raise StudyError(
                f"{lead} task.{part} = {size} could mean one row or every row. "
                f"{rest if part == 'train' else one}."
            )
    if condition.model["kind"] == "kernel-regression":
        problems = {
            "cannot use random-search, which would judge it on the rows that it has stored": (
                condition.training["optimizer"] == "random-search"
            ),
            "has one store of rows, so it takes no separate model.heads or remedy with columns": (
                condition.model["heads"] == "separate"
                or TASK in build_remedy(condition.remedy).told
            ),
        }
        refuse_any(f"{lead} kernel-regression", problems)
    output = condition.model.get("output") if condition.model["kind"] == "mlp" else None
    for head in task.data.heads:
        if not head.classes and output in BOUNDED:
            raise StudyError(
                f'{lead} model.output = "{output}" cannot reach the values of {head.name!r}, since '
                'a numeric target is standardised. Use "linear".'
            )
        takes_logits = condition.training.get("loss") == "cross-entropy"
        if len(head.classes) == 2 and output in NEVER_NEGATIVE and takes_logits:
            raise StudyError(
                f'{lead} model.output = "{output}" could never answer {head.classes[0]!r}, since '
                'cross-entropy takes logits. Use "linear", or training.loss = "squared-error".'
            )


def idle_settings(condition: Condition) -> dict[str, str]:
    """The settings that can have no effect in this condition, each with the reason."""
    if not isinstance(task := build_task(condition.task), RowTask):
        return {}
    idle: dict[str, str] = {}

    def add(reason: str, section: str, *keys: str) -> None:
        for key in keys:
            idle.setdefault(f"{section}.{key}", reason)

    add("nothing solves a task of rows", "training", *OF_SOLVING)
    add("a task of rows is tested on all its test rows", "training", "test_steps")
    add("a model of rows has no state", "training", "state_noise")
    if not task.blocks:
        add("task.stage_by is not set", "task", "order", "stage_epochs")
    if len(task.splits.all_heads) == 1:
        add("the task has no extra targets", "task", "extras")
    if len(task.data.heads) == 1:
        add("no extra target is an output", "task", "teach")
        add("no extra target is an output", "training", "extra_weight", "extra_rate")
    if trainer_of(condition.tables).full_batch:
        add("a cascade learns from all its rows at once", "task", "sweep")
    if "patience" not in condition.training:  # its trainer takes none of the settings below
        return idle
    if condition.training["optimizer"] == "random-search":
        reason = "random-search judges whole nets by the main target on all the training rows"
        add(reason, "task", "sweep", "teach")
        add(reason, "training", *OF_DESCENT, *OF_HEADS)
    if task.blocks:
        add("the stages of task.stage_by have a set length", "training", "patience")
    if not task.splits.counts[VALIDATION]:
        add("there are no validation rows (task.validation)", "training", "patience")
    if "training.patience" in idle or not condition.training["patience"]:
        add(idle.get("training.patience", "training.patience is 0"), "training", "validate_every")
    stages = [stage["task"] for stage in condition.curriculum.get("stages", [])]
    if all(table["teach"] == "main" for table in (condition.task, *stages)):
        add('task.teach is "main"', "training", "extra_weight", "extra_rate")
    if not _has_readout(condition, task):
        reason = f"{condition.model['kind']} has no layer `readout` with one row for each output"
        add(reason, "training", "extra_rate", "head_rates")
    return idle


def _has_readout(condition: Condition, task: RowTask) -> bool:
    """Whether the model has the weights that `extra_rate` and `head_rates` act on."""
    if condition.training["extra_rate"] == 1 and not condition.training.get("head_rates"):
        return True  # it does not matter, so the model need not be built
    with condition.user_errors("model"):
        weights = condition.trainer().learner.template.named_parameters()
    outputs = sum(head.outputs for head in task.data.heads)
    return any(name.startswith("readout.") and len(weight) == outputs for name, weight in weights)


def _check_head_names(conditions: Sequence[Condition]) -> None:
    """Each name in `head_weights` and `head_rates` must be an output of some condition."""
    for key in ("head_weights", "head_rates"):
        heads: dict[str, dict[str, None]] = {}  # by name, the heads of the conditions that use it
        for condition in conditions:
            if isinstance(task := build_task(condition.task), RowTask):
                for name in condition.training.get(key, {}):
                    known = (head.name for head in task.data.heads)
                    heads.setdefault(name, {}).update(dict.fromkeys(known))
        for name, names in heads.items():
            if name not in names:
                raise StudyError(f"training.{key} has {name!r}. The heads are: {', '.join(names)}.")
