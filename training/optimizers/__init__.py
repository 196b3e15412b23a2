"""Optimisers, each written for one weight tensor of one learner.

An optimiser is a module with these names:

    Settings                            numbers, which may differ from learner to learner
    initial(weight)                     its state, as named tensors
    step(gradient, state, settings)     the step to take at a rate of 1, and the new state
    STEP_COUNTS                         names of its counters of updates; each starts at 0
    bias_correction(counts, settings)   further settings for this update, and the new counts

A slot that is added later has its own counters, and so its own bias correction.
"""

from types import ModuleType

from slotlab.training.optimizers import adam, quickprop, sgd

OPTIMIZERS: dict[str, ModuleType] = {
    "adam": adam,
    "sgd": sgd,
    "quickprop": quickprop,
}
