"""A task that comes in blocks has a set length, which decides some of a study's settings."""

from slotlab.studies.config.settings import Table
from slotlab.studies.errors import StudyError
from slotlab.tasks.task import Blocks

POINTS = 200  # of a curve, at most
TEST_STEPS = 1000
MOST_EPOCHS = 100_000_000


def fitted_to_stream(
    blocks: Blocks, training: Table, analysis: Table, written: Table
) -> tuple[Table, Table]:
    """The resolved `[training]` and `[analysis]`, with defaults that suit the stream's length."""
    length = training["epoch_steps"]
    pieces = [sum(blocks.steps)] if blocks.order == "interleaved" else blocks.steps
    if uneven := [steps for steps in pieces if steps % length]:
        raise StudyError(
            f"{uneven[0]:,} steps of the task are not a whole number of epochs, since "
            f"training.epoch_steps is {length:,}. Leave that out, and it will suit the blocks."
        )
    epochs, cap = sum(pieces) // length, written["training"].get("max_epochs", MOST_EPOCHS)
    if epochs > cap:
        raise StudyError(
            f"the task's blocks take {epochs:,} epochs, but training.max_epochs allows {cap:,}. "
            "For a shorter run, lower task.block."
        )
    # Points of the curves fall on the boundaries, so that none is a mean across one.
    gap = -(-epochs // POINTS)
    even = (n for n in range(gap, gap // 4, -1) if not any(s % (n * length) for s in pieces))
    gap = next(even, gap)
    usual = {"stop_when_solved": False, "test_steps": TEST_STEPS, "log_every": gap}
    usual = {key: value for key, value in usual.items() if key not in written["training"]}
    # Scoring every task's cases should take no longer than the training between two scorings.
    cases = sum(len(part.truth_table.names) for part in blocks.parts.values() if part.truth_table)
    every = written["analysis"].get("every", gap * max(1, -(-cases // (gap * length))))
    return training | usual | {"max_epochs": epochs}, analysis | {"every": every}
