"""The supervised tasks of NeuroGym, each recorded as one trial after another."""

import random
import warnings
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from slotlab.tasks.generated import Steps, recorded
from slotlab.tasks.machine import Machine


def neurogym(
    env: Annotated[str, Field(description="its name in NeuroGym")] = "GoNogo-v0",
    options: Annotated[dict[str, Any], Field(description="its keyword arguments")] = {},  # noqa: B006
    recorded_steps: Steps = 200_000,
) -> Machine:
    """A task of NeuroGym that gives the right action at each step."""
    with warnings.catch_warnings(action="ignore"):  # gymnasium's, about its own interface
        try:
            import gymnasium
            import neurogym as library
        except ImportError:
            raise ValueError("NeuroGym is missing. Install the extra: slotlab[neurogym]") from None

        def trials(source: random.Random) -> Iterator[tuple[Any, int]]:
            try:
                task = library.make(env, **options).unwrapped
                task.seed(source.getrandbits(32))
                task.new_trial()
            except (gymnasium.error.Error, TypeError, AttributeError, KeyError) as error:
                raise ValueError(f"NeuroGym cannot make trials of {env}: {error}") from None
            if not isinstance(task.action_space, gymnasium.spaces.Discrete):
                raise ValueError(f"the actions of {env} are not a choice among a few")
            if not (hasattr(task, "gt") and hasattr(task, "ob")):
                raise ValueError(f"{env} does not say which action is right at each step")
            while True:
                task.new_trial()
                yield from zip(task.ob, map(int, task.gt), strict=True)

        return recorded(trials, recorded_steps)
