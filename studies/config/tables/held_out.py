"""Keeps a search away from the cases on which the study's own seeds are tested."""

from dataclasses import replace

from slotlab.tasks.machine import Machine

IN_TRIAL = "in_trial"  # a key that the search adds to a trial's resolved `[task]`


def without_test_cases(machine: Machine) -> Machine:
    """The task as a trial has it. Its test is of the training cases, or of a recording's probe."""
    if recording := machine.recording:
        return replace(machine, recording=recording._replace(test=recording.probe))
    return machine if machine.held_out is None else replace(machine, held_out=None)
