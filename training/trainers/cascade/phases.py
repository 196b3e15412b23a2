"""The two phases, as rules for one learner. A step is a case, and a window is an epoch.

Each case brings `seen`: the bias, the inputs, the frozen units' cached values, and zeros.
An update needs sums over the epoch, such as the error. So a loss includes `totals` × those values,
and the gradient of the idle weights `totals` is their mean.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from slotlab.engine.rule import Rule, Tensors, group, named
from slotlab.models.cascade import unit
from slotlab.training.optimizers import quickprop
from slotlab.training.types import StepResult

DERIVATIVE_OFFSET = 0.1  # keeps a saturated output learning
TOTALS = ("error", "misses", "wrong", "held_error")
PATIENCE = ("epochs", "reference", "deadline", "done")


@dataclass(frozen=True)
class Outputs:
    """The output phase. `counted` and `held` mark the training and the validation cases."""

    cases: int
    width: int
    outputs: int
    linear: bool

    @property
    def rule(self) -> Rule:
        shapes = {"seen": (self.width,), "target": (self.outputs,), "counted": (), "held": ()}
        return Rule(self.step, self.update, self.cases, shapes)

    def step(self, weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors) -> StepResult:
        net = weights["readout"] @ case["seen"]
        output = net.detach() if self.linear else unit(net.detach(), False)
        apart = output - case["target"]
        missed = ~(apart.abs().amax() < fixed["tolerance"])  # as NaN is
        wrong = missed if self.linear else _wrong(output, case["target"])
        counted, error = case["counted"], apart.square().sum()
        totals = [counted * error, counted * missed, counted * wrong, case["held"] * error]
        derivative = 1 if self.linear else 0.25 - output * output + DERIVATIVE_OFFSET
        residual = counted * apart * derivative
        loss = (residual * net).sum() + (weights["totals"] * torch.stack(totals)).sum()
        return {}, {"loss": loss, "residual": residual, "apart": counted * apart}

    def update(
        self, weights: Tensors, gradients: Tensors, optimizer: Tensors, fixed: Tensors
    ) -> tuple[Tensors, Tensors]:
        totals = gradients["totals"] * self.cases
        first = optimizer["epochs"] == 0
        patience = _patience(optimizer, fixed, totals[0], first, first, totals[1] < 0.5)
        sums = {"readout": gradients["readout"] * self.cases}
        weights, kept = _quickprop_update(weights, sums, optimizer, fixed, patience["done"])
        return weights, kept | patience | {"totals": totals}


@dataclass(frozen=True)
class Candidates:
    """The candidate phase. `residual` is centred and scaled, and 0 in a case that does not count.

    Under the covariance score, `outgoing` is the sign of each covariance in the epoch before, and
    its gradient is that covariance. So the first epoch only measures. Under the error score it is
    a weight, by which the candidate tries to cancel the residual.
    """

    cases: int
    width: int
    outputs: int
    activation: str
    recurrent: bool
    covariance: bool

    @property
    def rule(self) -> Rule:
        shapes = {"seen": (self.width,), "residual": (self.outputs,), "counted": (), "later": ()}
        return Rule(self.step, self.update, self.cases, shapes)

    def step(self, weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors) -> StepResult:
        net = weights["incoming"] @ case["seen"]
        if self.recurrent:  # each epoch starts from rest
            net = net + weights["loop"] * (state["value"] * case["later"])
        kind = fixed["gaussian"] if self.activation == "mixed" else self.activation == "gaussian"
        value = unit(net, kind)
        given = weights["outgoing"] * value[:, None]
        if self.covariance:
            loss = -(given * case["residual"]).sum()
        else:
            left = case["counted"] * (case["residual"] - given).square().sum(1)
            loss = left.sum() / 2 + (weights["totals"] * left.detach()).sum()
        return {"value": value} if self.recurrent else {}, {"loss": loss, "value": value}

    def update(
        self, weights: Tensors, gradients: Tensors, optimizer: Tensors, fixed: Tensors
    ) -> tuple[Tensors, Tensors]:
        sums = {name: gradient * self.cases for name, gradient in gradients.items()}
        sums["incoming"] = sums["incoming"] * fixed["connected"]
        if self.covariance:
            shares = -sums.pop("outgoing")
            score = shares.abs().sum(1)
        else:
            shares, score = weights["outgoing"], 1 - sums.pop("totals") / fixed["counted"]
        score = score * fixed["favour"]
        first = optimizer["epochs"] <= self.covariance
        never = torch.tensor(False)
        patience = _patience(optimizer, fixed, score.amax(), first, never, never)
        weights, kept = _quickprop_update(weights, sums, optimizer, fixed, patience["done"])
        if self.covariance:
            weights["outgoing"] = torch.where(shares < 0, -1.0, 1.0)
        return weights, kept | patience | {"shares": shares, "score": score}


def _wrong(output: Tensor, target: Tensor) -> Tensor:
    if len(output) == 1:
        return (output * target).sum() <= 0
    return output.where(target > 0, -1).amax() <= output.where(target < 0, -1).amax()


def _patience(
    optimizer: Tensors,
    fixed: Tensors,
    level: Tensor,
    first: Tensor,
    starts: Tensor,
    succeeded: Tensor,
) -> Tensors:
    """The phase's patience counters after an epoch. A phase that is done stays as it is."""
    epochs, reference = optimizer["epochs"] + 1, optimizer["reference"]
    changed = ~first & ((level - reference).abs() > reference.abs() * fixed["change"])
    deadline = (epochs + fixed["patience"]).where(changed | starts, optimizer["deadline"])
    done = succeeded | (epochs >= deadline.minimum(fixed["limit"])) | ~(level.abs() < torch.inf)
    patience = epochs, level.where(first | changed, reference), deadline, done.float()
    return {
        k: new.where(optimizer["done"] == 0, optimizer[k])
        for k, new in zip(PATIENCE, patience, strict=True)
    }


def _quickprop_update(
    weights: Tensors, sums: Tensors, optimizer: Tensors, fixed: Tensors, done: Tensor
) -> tuple[Tensors, Tensors]:
    """A phase's last epoch moves nothing, so what it records is true of the weights it leaves."""
    moved, kept = Tensors(), Tensors()
    for name, gradient in sums.items():
        weight, before = weights[name], group(optimizer, name)
        step, after = quickprop.step(gradient + fixed["decay"] * weight, before, fixed)
        moved[name] = (weight - fixed[f"rate/{name}"] * step).where(done == 0, weight)
        kept |= named(name, {key: new.where(done == 0, before[key]) for key, new in after.items()})
    return moved, kept
