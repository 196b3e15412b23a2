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
from numpy.typing import NDArray
from torch import Tensor, nn

from slotlab.engine.rule import Population, Tensors, group, named, select
from slotlab.models.types import State
from slotlab.training.model.attributes import (
    all_tensors,
    differing_attribute,
    plain_attributes,
    trained_weights,
)
from slotlab.training.model.functional import FunctionalModule
from slotlab.training.model.slots import Slots
from slotlab.training.types import Rows

Wrap = Callable[[Callable[[], nn.Module]], nn.Module]  # makes a whole net out of a model

EXACT_INTEGERS = 2**24  # in float32, which is how a population holds every tensor


class Learner:
    """A model with its settings. `template` supplies the code, and a population the tensors.

    It trains in the mode in which it was built, and is tested after `eval()`.
    """

    def __init__(
        self, build: Callable[..., nn.Module], inputs: int, wrap: Wrap | None = None
    ) -> None:
        self._build, self._inputs, self._wrap = build, inputs, wrap
        with private_randomness():
            evaluating = self.born(0)
            self.template = self.born(0)
            state = initial_state(self.template)
        if any(map(nn.parameter.is_lazy, self.template.parameters())):
            raise ValueError("it has a lazy layer, which has no weights yet. Give its input size")
        evaluating.eval()
        self._training = FunctionalModule(self.template)
        self._evaluating = FunctionalModule(evaluating)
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
        return sum(weight.numel() for weight in trained_weights(self.template).values())

    @functools.cached_property
    def parameters(self) -> int:
        """The number of weights, including frozen ones."""
        return sum(weight.numel() for weight in self.template.parameters())

    @functools.cached_property
    def frozen(self) -> set[str]:
        return {k for k, weight in self.template.named_parameters() if not weight.requires_grad}

    @functools.cached_property
    def unused(self) -> set[str]:
        """The weights that no step reads. `torch.optim` never moves them, even by weight decay."""
        weights = trained_weights(self.template)
        with private_randomness(), torch.enable_grad():
            state = tuple(part.detach().clone() for part in initial_state(self.template))
            after, logits = self.template(state, torch.zeros(self._inputs))
            total = torch.stack([part.sum() for part in (logits, *after)]).sum()
        reached, waiting = set(), [total.grad_fn]
        while waiting:
            if (node := waiting.pop()) and node not in reached:
                reached.add(node)
                waiting += [source for source, _ in node.next_functions]
        read = {id(getattr(node, "variable", None)) for node in reached}
        return {name for name, weight in weights.items() if id(weight) not in read}

    def population(self, seeds: Sequence[int]) -> Population:
        """Each seed gets the module's own initialisation under `torch.manual_seed(seed)`."""
        rows, kinds = [], {name: f"fixed/model/{name}" for name in self._dtypes}
        kinds |= {name: f"weights/{name}" for name in trained_weights(self.template)}
        with private_randomness(), _gc_paused():
            for seed in seeds:
                module = self.born(seed)
                if name := differing_attribute(self._plain, module):
                    raise ValueError(
                        f"self.{name} differs from seed to seed, so it must be a tensor"
                    )
                tensors = (attrgetter(name)(module) for name in kinds)
                rows.append([*tensors, *initial_state(module)])
        keys = [*kinds.values(), *(f"state/{k}" for k in range(self.state_size))]
        columns = (torch.stack(column).detach() for column in zip(*rows, strict=True))
        arrays = {key: _float32(key, column) for key, column in zip(keys, columns, strict=True)}
        arrays |= {f"initial_{key}": arrays[key].copy() for key in keys[len(kinds) :]}
        return arrays | {"seed": np.array(seeds, np.int64)}

    def step(
        self, weights: Tensors, fixed: Tensors, state: Tensors, x: Tensor, *, training: bool = False
    ) -> tuple[Tensors, Tensor]:
        """The next state and the outputs."""
        functional = self._training if training else self._evaluating
        after, logits = self._call(functional, "__call__", weights, fixed, state, x)
        return {str(k): tensor for k, tensor in enumerate(after)}, logits

    def activations(self, weights: Tensors, fixed: Tensors, state: Tensors, x: Tensor) -> Tensors:
        return dict(self._call(self._evaluating, "activations", weights, fixed, state, x))

    def hooked(self, weights: Tensors, fixed: Tensors, gradients: Tensors) -> Tensors:
        """A window's gradients, after the hooks that `register_hook` has put on the weights."""
        gradients = dict(gradients)
        for name, weight in trained_weights(self.template).items():
            for hook in (weight._backward_hooks or {}).values():
                given = gradients[name].clone()
                result = self._training.call(self._tensors(weights, fixed), given, hook, given)
                gradients[name] = given if result is None else result
        return gradients

    def module(self, population: Population, row: int, *, training: bool = False) -> nn.Module:
        """One learner as a plain module, in evaluation mode unless it is for `training`."""
        with private_randomness():
            module = self.born(int(population["seed"][row]))
        with torch.no_grad():
            tensors = all_tensors(module)
            stored = group(population, "weights") | group(population, "fixed/model")
            for name, array in stored.items():
                tensors[name].copy_(torch.tensor(array[row]))
        saved = group(population, "initial_state")
        born = [torch.tensor(saved[str(k)][row]) for k in range(len(saved))]
        with private_randomness():
            if not all(map(torch.equal, born, initial_state(module))):  # it is drawn at each call
                vars(module)["initial_state"] = functools.partial(copy.deepcopy, tuple(born))
        if not training:
            module.eval()
        return module

    def _call(
        self,
        functional: FunctionalModule,
        method: str,
        weights: Tensors,
        fixed: Tensors,
        state: Tensors,
        x: Tensor,
    ) -> Any:
        """The model gets copies of the state and the input, so it may change them in place."""
        before = tuple(state[str(k)].clone() for k in range(self.state_size))
        x = scaled(fixed, x).clone()
        tensors = self._tensors(weights, fixed)
        return functional.call(tensors, x, getattr(functional.model, method), before, x)

    def _tensors(self, weights: Tensors, fixed: Tensors) -> Tensors:
        constants = {name: fixed[f"model/{name}"].to(dtype) for name, dtype in self._dtypes.items()}
        return weights | constants

    def born(self, seed: int) -> nn.Module:
        """A newborn module. It seeds the global generators, so call it in `private_randomness`."""
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        return self._wrap(self._build) if self._wrap else self._build()


def _float32(key: str, column: Tensor) -> NDArray[np.float32]:
    if not column.is_floating_point() and (column.long().abs() > EXACT_INTEGERS).any():
        raise ValueError(
            f"self.{key.rpartition('/')[2]} holds an integer beyond {EXACT_INTEGERS:,}, which "
            "float32 would round. If it is the same for every seed, make it a Python int"
        )
    return column.float().numpy()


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
    """The arrays needed to run learners from their initial state, with no learning."""
    groups = "weights/", "fixed/model/", "fixed/scaling/"
    kept = {key: array for key, array in population.items() if key.startswith(groups)}
    return kept | named("state", group(population, "initial_state"))


def snapshot(population: Population, rows: Rows) -> Population:
    """A `frozen` copy of these learners, with each one's `seed` and `epoch`."""
    whose = {"seed": population["seed"], "epoch": population["progress/epochs"]}
    return select(frozen(population) | whose, rows)


def initial_state(module: Any) -> State:
    state = module.initial_state()
    is_sequence = isinstance(state, tuple | list)
    if not is_sequence or any(getattr(part, "dtype", None) != torch.float32 for part in state):
        raise ValueError("initial_state() must return a tuple of float32 tensors")
    return tuple(state)


def _constants(module: nn.Module) -> Tensors:
    """Buffers, frozen parameters and loose tensors: any of them may differ from seed to seed."""
    weights = trained_weights(module)
    return {name: tensor for name, tensor in all_tensors(module).items() if name not in weights}


@contextlib.contextmanager
def private_randomness() -> Iterator[None]:
    """Leaves the caller's generators as they were."""
    saved = torch.get_rng_state(), np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        torch.set_rng_state(saved[0])
        np.random.set_state(saved[1])
        random.setstate(saved[2])


@contextlib.contextmanager
def _gc_paused() -> Iterator[None]:
    """Building many modules sets off a full garbage collection, which would double the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
