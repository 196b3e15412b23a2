"""Optimisers, each written for one weight tensor of one learner.

An optimiser is a module with these names:

    Settings                           numbers, which may differ from learner to learner
    initial(weight)                    its state, as named tensors
    step(gradient, state, settings)    the step to take at a rate of 1, and the new state
    CLOCKS                             names for what depends on age alone; each starts at 0
    tick(clocks, settings)             further settings for this update, and the new clocks

A slot that is added later has clocks of its own.
"""

from types import ModuleType

from slotlab.training.optimizers import adam, guessing, quickprop, sgd

OPTIMIZERS: dict[str, ModuleType] = {
    "adam": adam,
    "sgd": sgd,
    "quickprop": quickprop,
    "random-search": guessing,
}
