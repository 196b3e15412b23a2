"""A cascade has a trainer of its own, and so takes only some of a study's other settings."""

from slotlab.models import MODELS
from slotlab.reports.store.study_keys import CASCADES
from slotlab.studies.config.settings import Table
from slotlab.studies.errors import StudyError, refuse_any
from slotlab.tasks.data.splits import TRAIN, VALIDATION
from slotlab.training.curriculum import Curriculum

TRAINING = ("epoch_steps", "max_epochs", "probe_steps", "test_steps", "engine")
BATCH, LARGEST_BATCH, MAX_EPOCHS = 1000, 20_000, 10_000


def is_cascade(model: Table) -> bool:
    return str(model.get("kind")).lower() in CASCADES


def cascade_training(model: Table, training: Table, written: Table, stages: Curriculum) -> Table:
    """The part of a resolved `[training]` that applies. `written` is the condition's own tables."""
    if strays := [key for key in written["training"] if key not in TRAINING]:
        raise StudyError(
            f"training.{strays[0]} does not apply to a cascade, whose rates and phases are "
            "settings of [model]. `slotlab list` shows them."
        )
    _check(model, written, stages)
    recurrent = getattr(MODELS[model["kind"]], "recurrent")  # noqa: B009
    quizzes = [quiz for stage in stages.stages if (quiz := stage.machine.truth_table)]
    cases = max((quiz.steps(recurrent) for quiz in quizzes), default=0)
    if lesson := stages.machine.lesson:
        cases = lesson.counts[TRAIN] + lesson.counts[VALIDATION] * (not stages.machine.blocks)
        if cases > LARGEST_BATCH:
            raise StudyError(
                f"a cascade's batch would be {cases:,} rows, and the limit is {LARGEST_BATCH:,}. "
                "Set task.train and task.validation to fewer."
            )
    given = written["training"].get("epoch_steps")
    if cases and given not in (None, cases):
        raise StudyError(
            f"a cascade's epoch is all {cases:,} steps of this task, so training.epoch_steps "
            f"cannot be {given:,}. Leave it out, or set it for the other conditions only."
        )
    if (steps := cases or given or BATCH) > LARGEST_BATCH:
        raise StudyError(f"a cascade's epoch is {steps:,} steps; the limit is {LARGEST_BATCH:,}.")
    distinct = len(quizzes[0].names) if quizzes else steps
    if model["validation"] and model["validation"] * distinct < 1:
        raise StudyError(f"model.validation holds out none of the {distinct:,} cases.")
    return {key: training[key] for key in TRAINING} | {"epoch_steps": steps}


def _check(model: Table, written: Table, stages: Curriculum) -> None:
    problems = {
        "grows by itself, so it takes no growth.rule": written["growth"].get("rule", "none")
        != "none",
        "takes no remedy": str(written["remedy"].get("kind", "none")).lower() != "none",
        "learns one stage's cases at a time, so they cannot be mixed": stages.order == "mixed",
        "cannot use model.validation with stages": model["validation"] and stages.final,
        "is trained in phases, which analysis.track cannot follow": written["analysis"].get(
            "track"
        ),
    }
    refuse_any("a cascade", problems)
