"""A model's tensors as one row of a population, and back."""

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from slotlab.engine.rule import Population, Tensors, group, named

State = tuple[Tensor, ...]


class Learner:
    """A model with its settings. `template` lends its code; the population lends the numbers."""

    def __init__(self, build: Callable[[], nn.Module]) -> None:
        self._build = build
        with _private_randomness():
            self.template = self._born(0)
            state = initial_state(self.template)
        self._plain = plain_attributes(self.template)
        self._dtypes = {name: tensor.dtype for name, tensor in _constants(self.template).items()}
        self._state_size = len(state)
        # Slots or hidden units. A model that does not say has the width of its first state.
        units = getattr(self.template, "units", None)
        self.units = units if isinstance(units, int) else state[0].numel() if state else 0

    @property
    def weights(self) -> int:
        return sum(weight.numel() for weight in _weights(self.template).values())

    def population(self, seeds: Sequence[int]) -> Population:
        """Each seed gets the module's own initialisation under `torch.manual_seed(seed)`."""
        rows = []
        with _private_randomness():
            for seed in seeds:
                module = self._born(seed)
                if changed := differences(self._plain, plain_attributes(module)):
                    raise ValueError(
                        f"self.{changed[0]} differs from seed to seed, so it must be a tensor"
                    )
                state = {str(k): tensor for k, tensor in enumerate(initial_state(module))}
                rows.append(
                    named("weights", _weights(module))
                    | named("fixed/model", _constants(module))
                    | named("state", state)
                    | named("initial_state", state)
                )
        stacked = {key: torch.stack([row[key] for row in rows]) for key in rows[0]}
        arrays = {key: tensor.detach().float().numpy() for key, tensor in stacked.items()}
        return arrays | {"seed": np.array(seeds, np.int64)}

    def step(
        self, weights: Tensors, fixed: Tensors, state: Tensors, x: Tensor
    ) -> tuple[Tensors, Tensor]:
        constants = {name: fixed[f"model/{name}"].to(dtype) for name, dtype in self._dtypes.items()}
        before = tuple(state[str(k)] for k in range(self._state_size))
        after, logits = torch.func.functional_call(self.template, weights | constants, (before, x))
        return {str(k): tensor for k, tensor in enumerate(after)}, logits

    def module(self, population: Population, row: int) -> nn.Module:
        """One learner as a plain module."""
        with _private_randomness():
            module = self._born(int(population["seed"][row]))
        with torch.no_grad():
            for name, array in group(population, "weights").items():
                module.get_parameter(name).copy_(torch.tensor(array[row]))
        return module

    def _born(self, seed: int) -> nn.Module:
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        return self._build()


def initial_state(module: Any) -> State:
    state = module.initial_state()
    if not isinstance(state, tuple | list) or any(
        getattr(part, "dtype", None) != torch.float32 for part in state
    ):
        raise ValueError("initial_state() must return a tuple of float32 tensors")
    return tuple(state)


def plain_attributes(module: nn.Module) -> dict[str, Any]:
    """The numbers that a module keeps outside tensors. The engine takes them to be constants."""
    return {
        name: value
        for name, value in _attributes(module)
        if isinstance(value, int | float | np.number | np.ndarray | list | tuple)
    }


def differences(a: dict[str, Any], b: dict[str, Any]) -> list[str]:
    def same(x: Any, y: Any) -> bool:
        if isinstance(x, list | tuple) and isinstance(y, list | tuple):
            return len(x) == len(y) and all(map(same, x, y))
        if isinstance(x, Tensor) and isinstance(y, Tensor):
            return torch.equal(x, y)
        if isinstance(x, np.ndarray | np.number):
            return np.array_equal(x, y)
        return bool(x == y) if isinstance(x, int | float) else type(x) is type(y)

    return [name for name in a | b if not same(a.get(name), b.get(name))]


def all_tensors(module: nn.Module) -> Tensors:
    loose = {name: value for name, value in _attributes(module) if isinstance(value, Tensor)}
    return dict(module.named_parameters()) | dict(module.named_buffers()) | loose


def _weights(module: nn.Module) -> Tensors:
    return {name: weight for name, weight in module.named_parameters() if weight.requires_grad}


def _constants(module: nn.Module) -> Tensors:
    """Buffers, frozen parameters and loose tensors: any of them may differ from seed to seed."""
    weights = _weights(module)
    return {name: tensor for name, tensor in all_tensors(module).items() if name not in weights}


def _attributes(module: nn.Module) -> Iterator[tuple[str, Any]]:
    for path, part in module.named_modules():
        for name, value in vars(part).items():
            yield f"{path}.{name}" if path else name, value


@contextlib.contextmanager
def _private_randomness() -> Iterator[None]:
    """Leave the caller's generators as they were."""
    saved = torch.get_rng_state(), np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        torch.set_rng_state(saved[0])
        np.random.set_state(saved[1])
        random.setstate(saved[2])
