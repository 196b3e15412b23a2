"""Losses for one step. `target` is one-hot."""

from collections.abc import Callable

from torch import Tensor


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    shifted = logits - logits.detach().amax()
    return shifted.exp().sum().log() - (shifted * target).sum()


def squared_error(logits: Tensor, target: Tensor) -> Tensor:
    """The mean over outputs, which are taken as they are."""
    return (logits - target).square().mean()


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cross-entropy": cross_entropy,
    "squared-error": squared_error,
}
