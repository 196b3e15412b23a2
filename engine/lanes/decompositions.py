"""Decompositions of torch's core operations into those that the lanes back end has."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
Dims = list[int] | None


def softmax(x: Tensor, dim: int, _half: bool) -> Tensor:
    odds = (x - x.amax(dim, keepdim=True)).exp()
    return odds / odds.sum(dim, keepdim=True)


def log_softmax(x: Tensor, dim: int, _half: bool) -> Tensor:
    shifted = x - x.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


def mean(x: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    total = x.sum(dim, keepdim, dtype=dtype)
    return total / (x.numel() // total.numel())


def var(
    x: Tensor, dim: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> Tensor:
    squares = (x - mean(x, dim, keepdim=True)).square().sum(dim, keepdim)
    return squares / (x.numel() // squares.numel() - (1 if correction is None else correction))


def layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    dims = list(range(-len(shape), 0))
    centre = mean(x, dims, keepdim=True)
    scale = (var(x, dims, correction=0, keepdim=True) + eps).rsqrt()
    y = (x - centre) * scale
    y = y if weight is None else y * weight
    return (y if bias is None else y + bias), centre, scale


def vector_norm(
    x: Tensor, order: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    if order == 0 or math.isinf(order):
        return NotImplemented  # type: ignore[no-any-return]
    return x.abs().pow(order).sum(dim, keepdim, dtype=dtype).pow(1 / order)


def clamp(
    x: Tensor, low: Tensor | float | None = None, high: Tensor | float | None = None
) -> Tensor:
    x = x if low is None else torch.where(x < low, low, x)
    return x if high is None else torch.where(x > high, high, x)


def elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return scale * torch.where(x > 0, x, alpha * (x * input_scale).expm1())


def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())
    return 0.5 * x * (1 + (x / math.sqrt(2)).erf())


def argmax(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if dim is None:
        return argmax(x.flatten(), 0).reshape([1] * x.dim() if keepdim else [])
    x = x.movedim(dim, -1)
    behind = x < x.amax(-1, keepdim=True)
    first = torch.where(behind, x.shape[-1], torch.arange(x.shape[-1])).amin(-1)
    return first.unsqueeze(dim) if keepdim else first


def gather(x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """Lanes hold different indices, so each looks at every candidate and keeps its own."""
    hits = _hits(x, dim, index)
    if hits is None:
        return NotImplemented  # type: ignore[no-any-return]
    return torch.where(hits, x.movedim(dim, -1).unsqueeze(-2), 0).sum(-1).movedim(-1, dim)


def scatter(x: Tensor, dim: int, index: Tensor, source: Tensor | float, add: bool) -> Tensor:
    hits = _hits(x, dim, index)
    values = source if isinstance(source, Tensor) else torch.full(index.shape, source)
    if hits is None or values.shape != index.shape:
        return NotImplemented  # type: ignore[no-any-return]
    x, values = x.movedim(dim, -1), values.movedim(dim, -1).to(x.dtype)
    for k in range(values.shape[-1]):
        x = torch.where(hits[..., k, :], values[..., k, None] + (x if add else 0), x)
    return x.movedim(-1, dim)


def _hits(x: Tensor, dim: int, index: Tensor) -> Tensor | None:
    """`[..., indices, candidates]`, or None if the index covers only a corner of `x`."""
    x, index = x.movedim(dim, -1), index.movedim(dim, -1)
    if x.shape[:-1] != index.shape[:-1]:
        return None
    return index.unsqueeze(-1) == torch.arange(x.shape[-1])


def cumsum(x: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    x = x.movedim(dim, -1)
    upto = torch.arange(x.shape[-1])
    terms = torch.where(upto <= upto[:, None], x.unsqueeze(-2), 0)
    return terms.sum(-1, dtype=dtype).movedim(-1, dim)


def pad(x: Tensor, margins: Sequence[int], value: float = 0) -> Tensor:
    """A negative margin trims, which is how the gradient of padding is taken."""
    for k in range(len(margins) // 2):
        x, (start, end) = x.movedim(-1 - k, 0), margins[2 * k : 2 * k + 2]
        before, after = (x.new_full((max(n, 0), *x.shape[1:]), value) for n in (start, end))
        x = torch.cat([before, x[max(-start, 0) : len(x) + min(end, 0)], after]).movedim(0, -1 - k)
    return x


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten._softmax.default: softmax,
    aten._log_softmax.default: log_softmax,
    aten.mean.default: mean,
    aten.mean.dim: mean,
    aten.var.correction: var,
    aten.native_layer_norm.default: layer_norm,
    aten.linalg_vector_norm.default: vector_norm,
    aten.clamp.default: clamp,
    aten.clamp.Tensor: clamp,
    aten.hardtanh.default: lambda x, low=-1.0, high=1.0: clamp(x, low, high),
    aten.relu.default: lambda x: clamp(x, 0.0),
    aten.leaky_relu.default: lambda x, slope=0.01: torch.where(x > 0, x, x * slope),
    aten.elu.default: elu,
    aten.gelu.default: gelu,
    aten.sign.default: lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    aten.isnan.default: lambda x: x != x,
    aten.isinf.default: lambda x: x.abs() == math.inf,
    aten.rsqrt.default: lambda x: x.sqrt().reciprocal(),
    aten.max.default: lambda x: x.amax(),
    aten.min.default: lambda x: x.amin(),
    aten.max.dim: lambda x, dim, keepdim=False: (x.amax(dim, keepdim), argmax(x, dim, keepdim)),
    aten.min.dim: lambda x, dim, keepdim=False: (x.amin(dim, keepdim), argmax(-x, dim, keepdim)),
    aten.argmax.default: argmax,
    aten.argmin.default: lambda x, dim=None, keepdim=False: argmax(-x, dim, keepdim),
    aten.constant_pad_nd.default: pad,
    aten.cumsum.default: cumsum,
    aten.gather.default: gather,
    aten.scatter.src: partial(scatter, add=False),
    aten.scatter.value: partial(scatter, add=False),
    aten.scatter_add.default: partial(scatter, add=True),
    aten.index_select.default: lambda x, dim, at: aten.index(x, [None] * (dim % x.dim()) + [at]),
    aten.embedding.default: lambda weight, at, *_: aten.index(weight, [at]),
    aten.mv.default: lambda matrix, x: (matrix @ x[:, None])[:, 0],
}
