"""Trains a few windows on a back end and in plain torch, and refuses a model if they disagree.

Plain torch is the user's own module, called step by step, with `backward()` and `torch.optim`.
Each window starts from the back end's weights and state, so rounding cannot add up across windows.
"""

import inspect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, Steps, Tensors, group, named
from slotlab.training.block import Block
from slotlab.training.checks.side_effects import line_of
from slotlab.training.curriculum import stream_of
from slotlab.training.model.attributes import trained_weights
from slotlab.training.model.learner import frozen, scaled
from slotlab.training.trainer import Trainer
from slotlab.training.trainers.gradient.trainer import GradientTrainer

SEEDS = 4, 5  # the trace was of seed 0, on inputs of 0
STEPS, FEWEST_WINDOWS, MOST_WINDOWS, LONG_WINDOW = 64, 3, 16, 128
RATE = 0.03  # in place of the study's, at which nothing might move, or everything diverge
TOLERANCE = 2e-4  # of a tensor's largest entry
ROUNDING, NUDGES, MARGIN = 1e-6, 4, 10
EXPLODED = 1e18  # an error in a gradient whose square may overflow, so that it bounds no update

# The numbers that make training plain: no noise, no remedy, and one rate for every head.
PLAIN = {"training/learning_rate": RATE, "training/output_rates": 1, "remedy/strength": 0}
PLAIN |= {"training/input_noise": 0, "training/state_noise": 0}


def compare_with_plain_torch(trainer: Trainer, backend: Backend) -> None:
    """Raises ValueError at a difference that rounding cannot explain."""
    if not isinstance(trainer, GradientTrainer):
        raise ValueError(f"{trainer.description} takes only the built-in models")
    window = trainer.training.window
    loop: Any = Block(trainer, backend, SEEDS[: 1 if window > LONG_WINDOW else None]).loop
    arrays, learners = loop.arrays, range(len(loop.live))
    for key in PLAIN.keys() & group(arrays, "fixed").keys():
        arrays[f"fixed/{key}"][...] = PLAIN[key]
    modules = [trainer.learner.module(arrays, row, training=True) for row in learners]
    windows = min(max(FEWEST_WINDOWS, math.ceil(STEPS / window)), MOST_WINDOWS)
    for update in range(1, windows + 1):
        sample = loop.context.sampler.draw(stream_of(arrays), window)
        np.maximum(sample.response, 0, out=sample.response)  # so that every step has a loss
        cases = trainer.cases(arrays, sample)
        cases |= {"wiped": np.zeros(sample.symbol.shape)} if "wiped" in cases else {}
        before = [_row(arrays, row) for row in learners]
        losses = loop.epochs.cohort.train(cases)["loss"]
        for row, module in enumerate(modules):
            got = _row(arrays, row) | {"loss": torch.tensor(losses[:, row])}
            trial = _Window(trainer, module, before[row], _cases_of(cases, row), update)
            trial.compare(got, f"trained on {backend.name}")
        if not all(np.isfinite(weight).all() for weight in group(arrays, "weights").values()):
            if update == 1:
                raise ValueError("its weights are not finite after one update, in plain torch too")
            return

    engine = backend.engine(trainer.evaluation)
    cases = trainer.encoding.cases(loop.context.sampler.draw(stream_of(arrays), STEPS))
    cohort = engine.load(frozen(arrays))
    losses = cohort.run(cases)["loss"]
    for row in learners:
        start = _row(arrays | frozen(arrays), row)
        trial = _Window(trainer, trainer.learner.module(arrays, row), start, _cases_of(cases, row))
        got = _row(cohort.arrays, row) | {"loss": torch.tensor(losses[:, row])}
        trial.compare(got, f"tested after eval() on {engine.name}")


class _Window:
    """One learner's window in plain torch. It is the `update`th of training, or with 0 a test."""

    def __init__(
        self,
        trainer: GradientTrainer,
        module: nn.Module,
        before: Tensors,
        cases: Tensors,
        update: int = 0,
    ) -> None:
        self.trainer, self.module, self.before, self.cases = trainer, module, before, cases
        self.update, self.fixed = update, group(before, "fixed")
        self.weights = trained_weights(module)

    def compare(self, got: Tensors, how: str) -> None:
        with torch.no_grad():
            for name, weight in self.weights.items() if self.update else ():
                weight.copy_(self.before[f"weights/{name}"])
        expected = self._run()
        largest = max(map(_largest, group(expected, "gradient").values()), default=0)
        slack = {
            key: TOLERANCE * _largest(value)
            + ROUNDING * (largest if key.startswith("gradient/") else 10)
            for key, value in expected.items()
        }
        if any(self._differences(got, expected, slack)):
            # A chaotic net, or one at a threshold, differs as much from itself after rounding.
            for nudged in self._nudged_runs():
                for key, value in expected.items():
                    slack[key] = max(slack[key], MARGIN * _largest(nudged[key] - value))
            for what, gap in self._differences(got, expected, slack):
                where = line_of(inspect.unwrap(type(self.module).forward).__code__)
                raise ValueError(
                    f"when {how}, {what} differs from plain torch's by {gap:.1e}{where}. Its steps "
                    "must depend on nothing but its tensors, its state and its input"
                )

    def _differences(
        self, got: Tensors, expected: Tensors, slack: dict[str, float]
    ) -> Iterator[tuple[str, float]]:
        """Yields each quantity that differs by more than its slack, with the size of the gap."""
        wanted: dict[str, tuple[Tensor, Tensor | float]] = {
            key: (value, slack[key]) for key, value in expected.items() if key in got
        }
        gradients, errors = group(expected, "gradient"), group(slack, "gradient")
        if self.update and max(errors.values(), default=0) < EXPLODED:
            # An optimiser such as Adam scales up a tiny gradient, and the rounding in it.
            low, exact, high = (
                self._updated({k: gradient + side * errors[k] for k, gradient in gradients.items()})
                for side in (-1, 0, 1)
            )
            for key, value in exact.items():
                spread = torch.maximum((low[key] - value).abs(), (high[key] - value).abs())
                size = value.abs() + self.before[key].abs()
                wanted[key] = value, 2 * spread + 2 * ROUNDING * size + 1e-30
        for key, (value, allowed) in wanted.items():
            gap = (got[key] - value).abs()
            if ((gap > allowed) | (got[key].isfinite() != value.isfinite())).any():
                yield _named(key), float(gap.max())

    def _run(self) -> Tensors:
        """Each step's `loss`, the last `state/K`, and in training each `gradient/NAME`."""
        trainer, losses = self.trainer, []
        state = tuple(self.before[f"state/{k}"].clone() for k in trainer.learner.state_shapes)
        with torch.set_grad_enabled(bool(self.update)):
            for values in zip(*self.cases.values(), strict=True):
                case = dict(zip(self.cases, values, strict=True))
                x = scaled(self.fixed, trainer.encoding.inputs(case)).clone()
                state, outputs = self.module(state, x)
                losses.append(trainer.encoding.marks(outputs, self.fixed, case)["loss"])
            found = {"loss": torch.stack(losses)} | {f"state/{k}": s for k, s in enumerate(state)}
            if self.update:
                self.module.zero_grad()
                torch.autograd.backward(found["loss"].mean())
                found |= {
                    f"gradient/{name}": torch.zeros_like(w) if w.grad is None else w.grad.to_dense()
                    for name, w in self.weights.items()
                    if name not in trainer.learner.unused
                }
        return {key: tensor.detach() for key, tensor in found.items()}

    def _nudged_runs(self) -> Iterator[Tensors]:
        """Yields runs in which the weights are perturbed by a few rounding errors."""
        generator = torch.Generator().manual_seed(0)
        exact = {name: weight.detach().clone() for name, weight in self.weights.items()}
        for _ in range(NUDGES):
            with torch.no_grad():
                for name, weight in self.weights.items():
                    noise = torch.randn(weight.shape, generator=generator)
                    weight.copy_(exact[name] * (1 + ROUNDING * noise))
            yield self._run()

    def _updated(self, gradients: Tensors) -> Tensors:
        """The `weights/NAME` and `optimizer/NAME/...` after an update with these gradients."""
        training, settings = self.trainer.training, group(self.fixed, "training")
        weights = {name: self.before[f"weights/{name}"].clone() for name in gradients}
        states = {
            name: {k: t.clone() for k, t in group(self.before, f"optimizer/{name}").items()}
            for name in gradients
        }
        for name, weight in weights.items():
            weight.grad = gradients[name].clone()
        if training.clip:
            nn.utils.clip_grad_norm_(weights.values(), training.clip)
        step = TORCH_OPTIMIZERS.get(training.optimizer, self._eager_step)
        after = named("weights", weights)
        for name, weight in weights.items():
            after |= named(f"optimizer/{name}", step(weight, states[name], settings, self.update))
        return after

    def _eager_step(self, weight: Any, state: Tensors, settings: Tensors, _: int) -> Tensors:
        """An optimiser that torch lacks, called as it is written."""
        method = self.trainer.optimizer
        counts = {key: self.before[f"optimizer/{key}"].flatten()[0] for key in method.STEP_COUNTS}
        gradient = weight.grad + settings["weight_decay"] * weight
        corrections, _counts = method.bias_correction(counts, settings)
        step, after = method.step(gradient, state, settings | corrections)
        weight -= RATE * step
        return dict(after)


# Each updates a weight in place from its `grad`, and gives the state that shows that gradient.
# They call `torch.optim`'s functions, since making an `Optimizer` takes seconds to import dynamo.


def _adam(weight: Any, state: Tensors, settings: Tensors, update: int) -> Tensors:
    moments: Any = [state["mean"]], [state["square"]], [], [torch.tensor(update - 1.0)]
    numbers: dict[str, Any] = {k: settings[k].item() for k in ("beta1", "beta2", "weight_decay")}
    numbers |= {"lr": RATE, "eps": settings["epsilon"].item(), "amsgrad": False, "maximize": False}
    adam([weight], [weight.grad], *moments, **numbers)
    return {"mean": state["mean"]}


def _sgd(weight: Any, state: Tensors, settings: Tensors, update: int) -> Tensors:
    numbers: dict[str, Any] = {k: settings[k].item() for k in ("momentum", "weight_decay")}
    numbers |= {"lr": RATE, "dampening": 0, "nesterov": False, "maximize": False}
    sgd([weight], [weight.grad], [state["velocity"]], **numbers)
    return {}


TORCH_OPTIMIZERS = {"adam": _adam, "sgd": _sgd}


def _row(arrays: Population, row: int) -> Tensors:
    kinds = "weights/", "fixed/", "state/", "optimizer/"
    return {key: torch.tensor(array[row]) for key, array in arrays.items() if key.startswith(kinds)}


def _cases_of(cases: Steps, row: int) -> Tensors:
    return {key: torch.tensor(array[..., row].astype(np.float32)) for key, array in cases.items()}


def _largest(tensor: Tensor) -> float:
    return float(tensor.abs().nan_to_num(0, 0).max()) if tensor.numel() else 0


def _named(key: str) -> str:
    kind, _, name = key.partition("/")
    return {
        "loss": "its loss",
        "state": f"state[{name}]",
        "weights": f"self.{name}",
        "optimizer": f"the optimiser's state for self.{name.rpartition('/')[0]}",
    }[kind]
