"""Finds a stage that would train on the cases that its study holds out."""

from slotlab.tasks.machine import Machine


def trains_on_test_cases(stage: Machine, task: Machine) -> bool:
    """Whether a stage can draw a step that the task keeps for its test."""
    if task.held_out is None:
        return False
    tested, trained = (machine.frequencies() > 1e-9 for machine in (task.for_test(), task))
    drawn, in_task = stage.probability > 0, (task.probability > 0) | (task.held_out > 0)
    a, b = stage.reached_with(task, lambda a, b: drawn[a] & in_task[b])
    return bool((drawn[a] & tested[b] & ~trained[b]).any())
