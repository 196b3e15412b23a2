"""The supervised tasks of NeuroGym, each recorded as one trial after another.

Most steps of a trial only ask the net to keep fixating. They are trained, and a probe must get them
right, but accuracy, loss and the criterion count the decisions alone.
"""

import itertools
import random
import warnings
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from slotlab.tasks.recorded.generated import Steps, recorded, seeded
from slotlab.tasks.recorded.recording import Recording

FIXATION = "fixation"  # the trial type of every step that is not a decision
FIXATE = 0  # NeuroGym's action for doing nothing
SURVEYED = 200  # trials, from which the periods that ask for a decision are found
# These wrap `step`, but change neither the inputs nor the right actions.
HARMLESS_WRAPPERS = ("OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "ReactionTime")


def neurogym(
    env: Annotated[str, Field(description="its name in NeuroGym")] = "GoNogo-v0",
    options: Annotated[dict[str, Any], Field(description="its keyword arguments")] = {},  # noqa: B006
    recorded_steps: Steps = 200_000,
) -> Recording:
    """A task of NeuroGym that gives the right action at each step."""

    def steps(source: random.Random) -> Iterator[tuple[Any, int, int | str]]:
        for trial in _trials(env, options, source):
            actions, decides = trial.gt.tolist(), _decisions(trial, periods)
            for seen, action, decision in zip(trial.ob, actions, decides, strict=True):
                yield np.ravel(seen), int(action), int(action) if decision else FIXATION

    with warnings.catch_warnings(action="ignore"):  # gymnasium's, about its own interface
        with seeded(0):
            surveyed = itertools.islice(_trials(env, options, random.Random(0)), SURVEYED)
            periods = {name for trial in surveyed for name in _periods_with_an_action(trial)}
        return recorded(steps, recorded_steps, unscored=FIXATION)


def _trials(name: str, options: dict[str, Any], source: random.Random) -> Iterator[Any]:
    """The innermost environment after each new trial, which the outermost wrapper begins."""
    try:
        import gymnasium
        import neurogym as library
    except ImportError:
        raise ValueError("NeuroGym is missing. Install the extra: slotlab[neurogym]") from None
    try:
        task = library.make(name, **options)
        layers = list(_layers(task))
        _seed(layers, source)
        new_trial = task.get_wrapper_attr("new_trial")
        new_trial()
    except (gymnasium.error.Error, ImportError, TypeError, AttributeError, KeyError) as error:
        raise ValueError(f"NeuroGym cannot make trials of {name}: {error}") from None
    if not isinstance(task.action_space, gymnasium.spaces.Discrete):
        raise ValueError(f"the actions of {name} are not a choice among a few")
    if not (hasattr(task.unwrapped, "gt") and hasattr(task.unwrapped, "ob")):
        raise ValueError(f"{name} does not say which action is right at each step")
    for wrapper in (type(layer) for layer in layers if isinstance(layer, gymnasium.Wrapper)):
        if wrapper.step is not gymnasium.Wrapper.step and wrapper.__name__ not in HARMLESS_WRAPPERS:
            raise ValueError(
                f"the wrapper {wrapper.__name__} of {name} acts on each step as it is taken, "
                "which a recording of whole trials would leave out"
            )
    while True:
        new_trial()
        yield task.unwrapped


def _layers(task: Any) -> Iterator[Any]:
    """Every wrapper and environment. A wrapper may take turns among several environments."""
    yield task
    if task is not task.unwrapped:
        for inner in vars(task).get("envs", [task.env]):
            yield from _layers(inner)


def _seed(layers: list[Any], source: random.Random) -> None:
    """Seeds each environment separately. With one seed, each would repeat the previous trial."""
    for layer in layers:
        if layer is layer.unwrapped:
            layer.seed(source.getrandbits(32))
            if hasattr(layer, "new_block"):  # its first block was drawn before it had a seed
                layer.new_block()
        elif schedule := vars(layer).get("schedule"):
            schedule.seed(source.getrandbits(32))


def _periods(trial: Any) -> dict[str, slice]:
    return {name: slice(first, trial.end_ind[name]) for name, first in trial.start_ind.items()}


def _periods_with_an_action(trial: Any) -> list[str]:
    return [
        name
        for name, steps in _periods(trial).items()
        if name != FIXATION and (trial.gt[steps] != FIXATE).any()
    ]


def _decisions(trial: Any, periods: set[str]) -> NDArray[np.bool_]:
    """Which steps are decisions: those with an action, and a decision period with none (no-go)."""
    decides: NDArray[np.bool_] = trial.gt != FIXATE
    for name, steps in _periods(trial).items():
        if name == FIXATION:
            decides[steps] = False
        elif name in periods and not decides[steps].any():
            decides[steps] = True
    return decides
