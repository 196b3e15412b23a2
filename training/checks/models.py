"""Tries a model before any training, so that a fault in it is named at once.

Most of these faults would not crash: they would quietly train something other than the model.
`comparison.py` then catches whatever is not listed here.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from slotlab.engine.rule import Tensors, group
from slotlab.training.checks.side_effects import check_no_side_effects, line_of, users_line
from slotlab.training.encodings.symbols import FEW_SYMBOLS
from slotlab.training.evaluation.traces import trace
from slotlab.training.model.attributes import all_tensors, derived_tensors, trained_weights
from slotlab.training.model.learner import Learner, initial_state, private_randomness
from slotlab.training.setup import Setup

SEEDS, STEPS = (1, 2, 3), 16


def check_model(setup: Setup) -> None:
    """Raises ValueError unless the model has weights, and no memory if its task is rows."""
    if not setup.learner.weights:
        raise ValueError("it has no parameters to learn")
    if setup.encoding.independent and setup.learner.state_size:
        raise ValueError(
            "it has a memory, but the rows of this task are independent. Use mlp or cascade"
        )


def check_users_model(setup: Setup) -> None:
    """Tries a user's model. Raises ValueError, or whatever the model's code raises."""
    learner, encoding = setup.learner, setup.encoding
    inputs = torch.tensor(encoding.features[:FEW_SYMBOLS], dtype=torch.float32).nan_to_num()
    inputs = inputs[torch.arange(STEPS) % len(inputs)]
    with private_randomness():
        _check_tensors(learner.template, learner.born(1))
        for training in (True, False):
            population = learner.population([0])
            module = functools.partial(learner.module, population, 0, training=training)
            _check_result(module(), inputs[0], encoding.heads * setup.task.outputs)
            check_no_side_effects(module, functools.partial(_exercise, inputs[0]))
            for seed in SEEDS:
                _check_functional_call(learner, seed, inputs, training)
    if not setup.encoding.independent:
        trace(learner.module(learner.population([0]), 0), setup)


def check_users_optimizer(optimizer: Any, training: Mapping[str, Any]) -> None:
    """Tries a user's optimiser. Raises ValueError, or whatever its code raises."""
    gradient = torch.ones(2, 3)
    settings = {key: torch.tensor(training[key]) for key in optimizer.Settings.model_fields}
    settings |= dict.fromkeys(optimizer.STEP_COUNTS, torch.ones(()))
    with private_randomness():
        check_no_side_effects(
            lambda: optimizer.user,
            lambda _: optimizer.step(gradient, optimizer.initial(gradient), settings),
        )


def _check_tensors(module: nn.Module, another: nn.Module) -> None:
    """Refuses tensors that a population cannot hold. `another` is another seed's module."""
    weights, others = trained_weights(module), trained_weights(another)
    owners = {weight.untyped_storage().data_ptr(): name for name, weight in weights.items()}
    for name, tensor in all_tensors(module).items():
        if tensor.is_complex() or (tensor.is_floating_point() and tensor.dtype != torch.float32):
            raise ValueError(f"{name} is {tensor.dtype}, and must be torch.float32")
        if tensor.is_sparse:
            raise ValueError(f"self.{name} is sparse. Make it dense with to_dense()")
        if tensor.grad_fn is not None:
            raise ValueError(f"self.{name} is computed from a parameter; compute it in forward")
        owner = owners.get(tensor.untyped_storage().data_ptr(), name)
        if owner != name and tensor.numel() and _overlap(tensor, weights[owner]):
            raise ValueError(
                f"self.{name} shares its memory with self.{owner}. To tie weights, give both "
                "layers the same nn.Parameter, or use the one weight in forward"
            )
    for name, weight in weights.items():
        if weight is others.get(name):
            raise ValueError(f"every seed would share self.{name}. Make or copy it in __init__")
        for hook in (weight._post_accumulate_grad_hooks or {}).values():
            where = line_of(hook.__code__) if hasattr(hook, "__code__") else ""
            raise ValueError(f"self.{name} has a post-accumulate hook{where}. Use register_hook")
    if any(part.requires_grad for part in initial_state(module)):
        raise ValueError(
            "initial_state() depends on a parameter, but the stream never resets, so that would "
            f"not be learnt{line_of(inspect.unwrap(module.initial_state).__code__)}. Detach it"  # type: ignore[arg-type]
        )


def _overlap(a: Tensor, b: Tensor) -> bool:
    """Whether two views of one block of memory share an element."""

    def places(view: Tensor) -> Tensor:
        numbered = torch.arange(view.untyped_storage().nbytes() // view.element_size())
        return numbered.as_strided(view.shape, view.stride(), view.storage_offset())

    return bool(torch.isin(places(a), places(b)).any())


def _fresh_state(module: nn.Module) -> tuple[Tensor, ...]:
    return tuple(part.clone() for part in initial_state(module))


def _check_result(module: nn.Module, x: Tensor, outputs: int) -> None:
    derived = derived_tensors(module)
    result = module(_fresh_state(module), x.clone())
    for name, tensor in derived_tensors(module).items():
        if tensor is derived.get(name):
            raise ValueError(f"self.{name} is computed from a parameter; compute it in forward")
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], tuple | list)):
        raise ValueError("forward must return (state, logits), where state is a tuple of tensors")
    state, logits = result
    expected = [_describe(tensor) for tensor in initial_state(module)]
    if (got := [_describe(tensor) for tensor in state]) != expected:
        raise ValueError(f"forward returned the state {got}, but initial_state() gives {expected}")
    if (shown := _describe(logits)) != _describe(torch.zeros(outputs)):
        raise ValueError(f"forward returned {shown} as logits, but `outputs` is {outputs}")
    if module.training and not logits.requires_grad:
        raise ValueError("its logits do not depend on any parameter")


def _exercise(x: Tensor, module: Any) -> None:
    """Runs all the code that will be traced: a step, and then its gradient or its activations."""
    with torch.random.fork_rng([]):  # an initial state may be random
        state = _fresh_state(module)
    after, logits = module(state, x.clone())
    if module.training:
        total = torch.stack([part.sum() for part in (logits, *after)]).sum()
        weights = list(trained_weights(module).values())
        torch.autograd.grad(total, weights, allow_unused=True)
        for weight in weights:  # autograd has called them, but out of sight of any mode
            for hook in (weight._backward_hooks or {}).values():
                hook(torch.ones(weight.shape))
    elif inspect.ismethod(getattr(module, "activations", None)):
        module.activations(state, x.clone())


def _check_functional_call(learner: Learner, seed: int, inputs: Tensor, training: bool) -> None:
    """Seed 0's module, given another seed's tensors, must behave as that seed's own module does."""
    population = learner.population([seed])
    module = learner.module(population, 0, training=training)
    row = {key: torch.tensor(array[0]) for key, array in population.items()}
    weights, fixed, state = (group(row, name) for name in ("weights", "fixed", "state"))

    def plain(x: Tensor, state: Tensors) -> list[Tensor]:
        after, logits = module(tuple(part.clone() for part in state.values()), x.clone())
        return [*after, logits]

    def functional(x: Tensor, state: Tensors) -> list[Tensor]:
        after, logits = learner.step(weights, fixed, state, x, training=training)
        return [*after.values(), logits]

    problems = {
        plain: "it gives other results for the same state and input{}. What changes from step to "
        "step belongs in the state",
        functional: "something in it differs from seed to seed, but is not a parameter or a "
        "buffer{}. Layers in a plain list, for example, belong in nn.ModuleList",
    }
    with torch.no_grad():
        for x in inputs:
            expected = plain(x, state)
            for step, problem in problems.items():
                if not all(map(_close, step(x, state), expected)):
                    calls = (functools.partial(each, x, state) for each in (plain, step))
                    raise ValueError(problem.format(_first_difference(*calls)))
            state = dict(zip(state, expected, strict=False))


def _first_difference(first: Callable[[], object], second: Callable[[], object]) -> str:
    """The line of the user's at which two runs first compute different tensors."""
    logs = _Results(), _Results()
    for log, run in zip(logs, (first, second), strict=True):
        with log:
            run()
    pairs = zip(logs[0].results, logs[1].results, strict=False)
    return next((line for (line, a), (_, b) in pairs if not _close(a, b)), "")


class _Results(TorchFunctionMode):
    """Keeps each tensor that the user's code computes, with its line."""

    def __init__(self) -> None:
        super().__init__()
        self.results: list[tuple[str, Tensor]] = []
        self.outside = users_line()  # that of the user's script, if one has called slotlab

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and (line := users_line()) != self.outside:
            self.results.append((line, result.clone()))
        return result


def _close(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a.float(), b.float(), 1e-4, 1e-5, equal_nan=True)


def _describe(value: object) -> str:
    if not isinstance(value, Tensor):
        return type(value).__name__
    return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
