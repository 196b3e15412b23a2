"""Lets update windows cross epochs.

The engine trains on whole windows. Steps left over at the end of a call are run with frozen
weights and kept, beside the state from which they began, and replayed when their window is full.
"""

import numpy as np

from slotlab.engine.rule import Cohort, Population, Rule, Steps, count, group, named


def empty_window(rule: Rule, population: Population) -> Population:
    shape = (count(population), rule.window)
    cases = {key: np.zeros(shape + rest, np.float32) for key, rest in rule.case_shapes.items()}
    state = {key: array.copy() for key, array in group(population, "state").items()}
    return named("window/case", cases) | named("window/state", state)


def learn(cohort: Cohort, cases: Steps, window: int, age: int) -> Steps:
    """Trains on the next steps, and gives their records. `age` steps have been taken before."""
    waiting = age % window
    due = (waiting + count(cases)) // window * window - waiting  # steps that complete a window
    if not waiting and due == count(cases):
        return cohort.train(cases)

    kept = {key: np.moveaxis(a, 0, -1) for key, a in group(cohort.arrays, "window/case").items()}
    parts = []
    if due > 0:
        if waiting:
            _copy_group(cohort.arrays, "window/state", "state")
        whole = {key: np.concatenate([kept[key][:waiting], cases[key][:due]]) for key in cases}
        parts.append({key: record[waiting:] for key, record in cohort.train(whole).items()})
        cases, waiting = {key: array[due:] for key, array in cases.items()}, 0
    if count(cases):
        if not waiting:
            _copy_group(cohort.arrays, "state", "window/state")
        for key, array in cases.items():
            kept[key][waiting : waiting + len(array)] = array
        parts.append(cohort.run(cases))
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _copy_group(arrays: Population, source: str, target: str) -> None:
    for key, array in group(arrays, source).items():
        arrays[f"{target}/{key}"][...] = array
