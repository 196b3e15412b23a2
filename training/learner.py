"""A model's tensors as one row of a population, and back."""

import contextlib
import copy
import functools
import gc
import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from slotlab.engine.rule import Population, Tensors, group, named
from slotlab.training.slots import Slots

State = tuple[Tensor, ...]
Wrap = Callable[[Callable[[], nn.Module]], nn.Module]  # makes a whole net out of a model

PLAIN = int, float, np.number, np.ndarray, list, tuple
TORCHS_OWN = frozenset(vars(nn.Module()))  # hooks and the like


class Learner:
    """A model with its settings. `template` lends its code; the population lends the numbers."""

    def __init__(
        self, build: Callable[..., nn.Module], inputs: int, wrap: Wrap | None = None
    ) -> None:
        self._build, self._inputs, self._wrap = build, inputs, wrap
        with _private_randomness():
            self.template = self._born(0)
            state = initial_state(self.template)
        self._plain = plain_attributes(self.template)
        self._dtypes = {name: tensor.dtype for name, tensor in _constants(self.template).items()}
        self.state_size = len(state)
        self.state_shapes = {str(k): tuple(part.shape) for k, part in enumerate(state)}
        self.slots = _slots(self.template, inputs) if hasattr(self.template, "slot_axes") else None
        # Slots or hidden units. A model that does not say has the width of its first state.
        units = self.slots.count if self.slots else getattr(self.template, "units", None)
        self.units = units if isinstance(units, int) else state[0].numel() if state else 0

    @property
    def resizable(self) -> bool:
        return "slots" in inspect.signature(self._build).parameters

    def resized(self, slots: int) -> "Learner":
        return Learner(functools.partial(self._build, slots=slots), self._inputs, self._wrap)

    def wrapped(self, wrap: Wrap | None) -> "Learner":
        return Learner(self._build, self._inputs, wrap) if wrap else self

    @property
    def weights(self) -> int:
        return sum(weight.numel() for weight in _weights(self.template).values())

    @functools.cached_property
    def parameters(self) -> int:
        """Its weights, with those that are frozen."""
        return sum(weight.numel() for weight in self.template.parameters())

    @functools.cached_property
    def frozen(self) -> set[str]:
        return {
            name for name, weight in self.template.named_parameters() if not weight.requires_grad
        }

    def population(self, seeds: Sequence[int]) -> Population:
        """Each seed gets the module's own initialisation under `torch.manual_seed(seed)`."""
        rows, kinds = [], {name: f"fixed/model/{name}" for name in self._dtypes}
        kinds |= {name: f"weights/{name}" for name in _weights(self.template)}
        with _private_randomness(), _no_sweeps():
            for seed in seeds:
                module = self._born(seed)
                if changed := differences(self._plain, plain_attributes(module)):
                    raise ValueError(
                        f"self.{changed[0]} differs from seed to seed, so it must be a tensor"
                    )
                own = (attrgetter(name)(module) for name in kinds)
                rows.append([*own, *initial_state(module)])
        keys = [*kinds.values(), *(f"state/{k}" for k in range(self.state_size))]
        columns = (
            torch.stack(column).detach().float().numpy() for column in zip(*rows, strict=True)
        )
        arrays = dict(zip(keys, columns, strict=True))
        arrays |= {f"initial_{key}": arrays[key].copy() for key in keys[len(kinds) :]}
        return arrays | {"seed": np.array(seeds, np.int64)}

    def step(
        self, weights: Tensors, fixed: Tensors, state: Tensors, x: Tensor
    ) -> tuple[Tensors, Tensor]:
        lent, before = self._lent(weights, fixed, state)
        after, logits = torch.func.functional_call(self.template, lent, (before, scaled(fixed, x)))
        return {str(k): tensor for k, tensor in enumerate(after)}, logits

    def activations(self, weights: Tensors, fixed: Tensors, state: Tensors, x: Tensor) -> Tensors:
        lent, before = self._lent(weights, fixed, state)
        lent = {f"model.{name}": tensor for name, tensor in lent.items()}
        return dict(
            torch.func.functional_call(
                _Activations(self.template), lent, (before, scaled(fixed, x))
            )
        )

    def module(self, population: Population, row: int) -> nn.Module:
        """One learner as a plain module."""
        with _private_randomness():
            module = self._born(int(population["seed"][row]))
        with torch.no_grad():
            own = all_tensors(module)
            for name, array in (
                group(population, "weights") | group(population, "fixed/model")
            ).items():
                own[name].copy_(torch.tensor(array[row]))
        saved = group(population, "initial_state")
        born = [torch.tensor(saved[str(k)][row]) for k in range(len(saved))]
        with _private_randomness():
            if not all(map(torch.equal, born, initial_state(module))):  # it is drawn at each call
                vars(module)["initial_state"] = functools.partial(copy.deepcopy, tuple(born))
        return module

    def _lent(self, weights: Tensors, fixed: Tensors, state: Tensors) -> tuple[Tensors, State]:
        constants = {name: fixed[f"model/{name}"].to(dtype) for name, dtype in self._dtypes.items()}
        return weights | constants, tuple(state[str(k)] for k in range(self.state_size))

    def _born(self, seed: int) -> nn.Module:
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        return self._wrap(self._build) if self._wrap else self._build()


class _Activations(nn.Module):
    """`functional_call` can only call `forward`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, state: State, x: Tensor) -> Any:
        return self.model.activations(state, x)


def _slots(module: Any, inputs: int) -> Slots:
    state = initial_state(module)
    tensors = all_tensors(module) | {f"state/{k}": part for k, part in enumerate(state)}
    if hasattr(module, "activations"):
        tensors |= named("gate", module.activations(state, torch.zeros(inputs)))
    return Slots(module.slot_axes(), {name: tuple(t.shape) for name, t in tensors.items()})


def scaled(fixed: Tensors, x: Tensor) -> Tensor:
    """A row, as its learner's training rows have scaled it. A missing number is at their mean."""
    if "scaling/shift" not in fixed:
        return x
    return ((x - fixed["scaling/shift"]) * fixed["scaling/scale"]).where(x == x, 0)


def frozen(population: Population) -> Population:
    """What it takes to run learners from their initial state."""
    kept = {
        key: a
        for key, a in population.items()
        if key.startswith(("weights/", "fixed/model/", "fixed/scaling/"))
    }
    return kept | named("state", group(population, "initial_state"))


def initial_state(module: Any) -> State:
    state = module.initial_state()
    if not isinstance(state, tuple | list) or any(
        getattr(part, "dtype", None) != torch.float32 for part in state
    ):
        raise ValueError("initial_state() must return a tuple of float32 tensors")
    return tuple(state)


def plain_attributes(module: nn.Module) -> dict[str, Any]:
    """The numbers that a module keeps outside tensors. The engine takes them to be constants."""
    return {name: value for name, value in _attributes(module) if isinstance(value, PLAIN)}


def differences(a: dict[str, Any], b: dict[str, Any]) -> list[str]:
    def same(x: Any, y: Any) -> bool:
        if x is y:
            return True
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
            if name not in TORCHS_OWN:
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


@contextlib.contextmanager
def _no_sweeps() -> Iterator[None]:
    """Births make enough objects to set off a full garbage collection, which takes as long."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
