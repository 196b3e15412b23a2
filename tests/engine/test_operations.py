"""Each operation on lanes against plain torch autograd: its value and its gradient."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from slotlab.engine.cuda.backend import Cuda
from slotlab.engine.lanes.arithmetic import PRIMITIVES
from slotlab.engine.lanes.backend import Lanes
from slotlab.engine.lanes.schedule import lower
from slotlab.engine.rule import Rule, Unsupported, shapes_of

LEARNERS, WINDOW = 5, 3


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return (x > 0).float()

    @staticmethod
    def backward(context, gradient):
        return gradient


def assigned(a, b):
    a = a.clone()
    a[1] = b * 2
    a[:, 2:] += 1
    a[0, [0, 3]] = b[:2]
    return a.mul_(b).tanh_()


def written(a, b):
    out = torch.zeros(2, 4)
    out[1] = b
    out[0, 1:3] = a[2, :2]
    return out


# `a` is [3, 4] and `b` is [4].
OPERATIONS = {
    "arithmetic": lambda a, b: (a + b) * (a - 2 * b) / (b * b + 1) - (1 - a) + (-b),
    "alpha": lambda a, b: torch.add(a, b, alpha=3) + torch.sub(a, b, alpha=0.5),
    "abs, sqrt, rsqrt": lambda a, b: a.abs().sqrt() + (b * b + 1).rsqrt(),
    "exp, log": lambda a, b: a.exp() + b.abs().log() + a.expm1() + b.abs().log1p(),
    "rounding": lambda a, b: a * (a.floor() + b.ceil() + a.trunc() + b.round() + a.sign()),
    "pow": lambda a, b: a**2 + a**3 + (b * b + 1) ** -1 + a.abs() ** 0.5 + a.abs() ** 1.3 + 2**b,
    "sigmoid": lambda a, b: (3 * a).sigmoid(),
    "tanh": lambda a, b: (3 * a).tanh(),
    "relu": lambda a, b: a.relu() + F.leaky_relu(b, 0.2) + F.relu6(5 * a),
    "softplus": lambda a, b: F.softplus(a) + F.softplus(30 * b) + F.softplus(a, beta=2),
    "elu, silu": lambda a, b: F.elu(a) + F.selu(a) + F.silu(b) + F.softsign(b) + F.mish(a),
    "gelu": lambda a, b: F.gelu(a) + F.gelu(b, approximate="tanh") + a.erf(),
    "hard gates": lambda a, b: F.hardsigmoid(3 * a) + F.hardtanh(a) + F.logsigmoid(b),
    "glu": lambda a, b: F.glu(a),
    "softmax": lambda a, b: a.softmax(0) + a.softmax(-1) + b.softmax(0),
    "log softmax": lambda a, b: a.log_softmax(1) + a.logsumexp(0),
    "where": lambda a, b: torch.where(a > b, a, b * 2) + torch.where(a <= 0, 1.0, a),
    "logic": lambda a, b: a * (((a >= 0) & ~(b < 0)) | ((a == a) ^ (b != 0))) + ((a > 0) + (b > 0)),
    "masked fill": lambda a, b: a.masked_fill(b > 0, -1.0) + a.tril() + a.triu(1),
    "clamp": lambda a, b: (
        a.clamp(-0.5, 0.3) + a.clamp(min=0) + a.clamp_max(0.1) + a.clamp(b, b + 1)
    ),
    "extremes": lambda a, b: torch.maximum(a, b) - 2 * torch.minimum(a, b),
    "lerp": lambda a, b: torch.lerp(a, b, a.sigmoid()) + torch.addcmul(a, a, b, value=2),
    "sum": lambda a, b: a.sum() + a.sum(0) + a.sum(-1, keepdim=True) + a.sum((0, 1)),
    "mean": lambda a, b: a.mean() + a.mean(0) + a.mean(1, keepdim=True),
    "variance": lambda a, b: a.var() + a.std(0) + a.var(1, keepdim=True, correction=0),
    "max": lambda a, b: a.max() + a.amin(0) + a.max(0).values + a.min(1, keepdim=True).values,
    "norm": lambda a, b: (
        a.norm() + F.normalize(a, dim=1) + F.cosine_similarity(a, b[None])[:, None]
    ),
    "cumsum": lambda a, b: a.cumsum(0) + b.cumsum(0),
    "layer norm": lambda a, b: F.layer_norm(a, [4], b, b * 2) + F.layer_norm(a, [3, 4]),
    "rms norm": lambda a, b: F.rms_norm(a, [4], b),
    "linear": lambda a, b: F.linear(b, a, a[:, 0]) + F.linear(b, a),
    "matmul": lambda a, b: (a @ a.T) @ (a @ b) + b @ b + b @ a.T,
    "addmm": lambda a, b: torch.addmm(b, a.T, a, beta=2, alpha=3),
    "outer": lambda a, b: torch.outer(a[:, 1], b),
    "bmm": lambda a, b: a.view(2, 3, 2) @ a.view(2, 2, 3),
    "einsum": lambda a, b: torch.einsum("ij,j,ik->jk", a, b, a),
    "cat": lambda a, b: torch.cat([torch.cat([a, b[None], torch.ones(1, 4)])] * 2, dim=1),
    "stack": lambda a, b: torch.stack([b, a[1], b.exp()], dim=-1),
    "split": lambda a, b: a.split([1, 3], dim=1)[1] * b.split(3)[0],
    "chunk": lambda a, b: math.prod(a.chunk(2, dim=1)) * sum(b.unbind()),
    "slices": lambda a, b: a[::2, 1:] * b[-3:] + a[-1, None, :3] + a[..., 0],
    "reshape": lambda a, b: a.T.reshape(2, 6).flatten()[1:9].view(2, 2, 2).permute(2, 0, 1),
    "flip, roll": lambda a, b: a.flip(0, 1) + a.roll(1, 1) * b.roll(-1),
    "repeat": lambda a, b: b.repeat(3) * a.flatten() + b.repeat_interleave(3),
    "pad, diagonal": lambda a, b: F.pad(a, (0, 0, 1, 0)) + b.diag() + a.diagonal().sum(),
    "listed index": lambda a, b: a[[2, 0, 2]] + a[:, [3, 3, 0, 1]] + a[[0, 1, 1, 2], [1, 1, 1, 0]],
    "index select": lambda a, b: a.index_select(1, torch.tensor([3, 0, 0])),
    "gather": lambda a, b: a.gather(1, torch.tensor([[0, 0], [3, 1], [2, 2]])),
    "computed index": lambda a, b: a.T[b.argmax()[None]] + a[:, b.argmin()[None] - 4].T,
    "computed row": lambda a, b: a[:, b.argmax()] * a[a[:, 0].argmax()][:3],
    "constant mask": lambda a, b: a[:, torch.tensor([True, False, True, True])],
    "literal": lambda a, b: (
        torch.tensor([1.0, 2, 3, 4]).mul_(2) * a * a.data + torch.ones(()).item()
    ),
    "embedding": lambda a, b: F.embedding(a.argmax(0), a),
    "one hot": lambda a, b: a * (torch.arange(4) == b.argmax()) + b.long(),
    "assignment": assigned,
    "assignment into zeros": written,
    "detach": lambda a, b: a * a.detach() + torch.ones_like(a) + b.new_zeros(4),
    "custom gradient": lambda a, b: StraightThrough.apply(a) * b,
}


def on_lanes(function, window=WINDOW, alone=False, device=None, **weights):
    """A cohort that applies `function` to its scaled weights. Its update stores the gradient."""

    def step(weights, fixed, state, case):
        value = function(*(weight * case["scale"] for weight in weights.values()))
        emphasis = torch.arange(value.numel()).view(value.shape) % 5 + 1.0
        return {}, {"loss": (value * emphasis).sum(), "value": value}

    rule = Rule(step, lambda w, gradients, o, f: (gradients, {}), window, {"scale": ()})
    population = {f"weights/{name}": array for name, array in weights.items()}
    lanes = Lanes(lower(rule, shapes_of(population)), alone=alone)
    return (Cuda(lanes, device) if device else lanes).load(population), step


def check(function, **shapes):
    random = np.random.default_rng(0)
    weights = {k: random.normal(size=(LEARNERS, *s)).astype(np.float32) for k, s in shapes.items()}
    scale = random.uniform(0.5, 1.5, (WINDOW, LEARNERS)).astype(np.float32)
    cohort, step = on_lanes(function, **weights)
    records = cohort.train({"scale": scale})
    alone, _ = on_lanes(function, alone=True, **weights)
    for key, got in (alone.train({"scale": scale}) | alone.arrays).items():
        np.testing.assert_array_equal(got, (records | cohort.arrays)[key], err_msg=key)
    for k in range(LEARNERS):
        own = {name: torch.tensor(array[k], requires_grad=True) for name, array in weights.items()}
        steps = [step(own, {}, {}, {"scale": torch.tensor(s)})[1] for s in scale[:, k]]
        loss = sum(record["loss"] for record in steps) / WINDOW
        slopes = torch.autograd.grad(loss, list(own.values()), materialize_grads=True)
        values = torch.stack([record["value"] for record in steps]).detach()
        np.testing.assert_allclose(records["value"][..., k], values, rtol=2e-5, atol=2e-5)
        for name, slope in zip(own, slopes, strict=True):
            slack = 2e-5 * max(1, slope.abs().max())
            np.testing.assert_allclose(cohort.arrays[f"weights/{name}"][k], slope, atol=slack)


@pytest.mark.parametrize("name", OPERATIONS)
def test_value_and_gradient_match_torch(name):
    check(OPERATIONS[name], a=(3, 4), b=(4,))


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_gpu_kernel_gives_the_value_and_gradient_of_lanes(name, device):
    draw = np.random.default_rng(0).normal
    weights, cases = (
        {"a": draw(size=(40, 3, 4)), "b": draw(size=(40, 4))},
        {"scale": draw(size=(3, 40))},
    )
    cpu, gpu = (on_lanes(OPERATIONS[name], device=each, **weights)[0] for each in (None, device))
    got, expected = gpu.train(cases) | gpu.arrays, cpu.train(cases) | cpu.arrays
    for key in expected:
        np.testing.assert_array_equal(got[key], expected[key], err_msg=key)


@settings(max_examples=12)
@given(st.integers(1, 40), st.integers(1, 15), st.integers(1, 70))
def test_products_of_any_shape_match_torch(rows, depth, columns):
    check(lambda a, b: a @ b, a=(rows, depth), b=(depth, columns))


EDGES = [0.0, 1e-30, 1e-9, 0.5, 1.0, 2.5, 20.0, 80.0, 100.0, 1e30, math.inf]
UNARY = ["neg", "abs", "sqrt", "floor", "ceil", "trunc", "round", "exp", "expm1", "log", "log1p"]
UNARY += ["erf", "sigmoid", "tanh"]
BINARY = ["add", "sub", "mul", "div", "maximum", "minimum", "eq", "ne", "lt", "le", "gt", "ge"]


def test_every_primitive_is_tried_at_the_edges():
    assert set(PRIMITIVES) == {*UNARY, *BINARY, "copy", "where", "not"}


def test_a_gpu_kernel_gives_every_primitive_the_value_that_lanes_does(device):
    """For random bits, which take in denormals and NaN, and for every pair of edges."""
    edges = np.array([*EDGES, *np.negative(EDGES), math.nan], np.float32)
    draw = np.random.default_rng(0)
    drawn = draw.integers(2**32, size=(2, 20_000), dtype=np.uint32).view(np.float32)
    usual = draw.normal(0, 10, drawn.shape).astype(np.float32)
    a, b = np.concatenate([drawn, usual, np.reshape(np.meshgrid(edges, edges), (2, -1))], 1)

    def function(a, b):
        results = [getattr(torch, name)(a) for name in UNARY]
        return torch.stack(results + [getattr(torch, name)(a, b).float() for name in BINARY])

    cohorts = (on_lanes(function, window=1, device=each, a=a, b=b)[0] for each in (device, None))
    got, expected = (cohort.run({"scale": np.ones((1, len(a)))})["value"][0] for cohort in cohorts)
    for name, ours, theirs in zip(UNARY + BINARY, got, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, err_msg=name)


@pytest.mark.parametrize("name", [*UNARY, "relu"])
def test_functions_are_accurate_and_keep_nan_and_infinity(name):
    spread = np.concatenate([np.linspace(0, 12, 2000), np.logspace(-20, 1.9, 500), EDGES])
    x = np.concatenate([spread, -spread, [math.nan]]).astype(np.float32)
    cohort, _ = on_lanes(getattr(torch, name), window=1, x=x)
    got = cohort.run({"scale": np.ones((1, len(x)))})["value"][0]
    exact = getattr(torch, name)(torch.tensor(x).double()).float()
    np.testing.assert_allclose(got, exact, rtol=4e-7, atol=5e-7 if name == "erf" else 1e-37)


@pytest.mark.parametrize("name", BINARY)
def test_binary_primitives_are_exact(name):
    values = [0.0, -1.5, 1.0, 3e7, math.inf, -math.inf, math.nan]
    a, b = (side.ravel().astype(np.float32) for side in np.meshgrid(values, values))

    def function(a, b):
        result = getattr(torch, name)(a, b)
        return result if result.is_floating_point() else torch.where(result, a.sign() + 5, b.sign())

    cohort, _ = on_lanes(function, window=1, a=a, b=b)
    got = cohort.run({"scale": np.ones((1, len(a)))})["value"][0]
    np.testing.assert_array_equal(got, function(torch.tensor(a), torch.tensor(b)))


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: x.sin(), "sin"),
        (lambda x: x.sort().values, "sort"),
        (lambda x: (x.double() * 2).float(), "float64"),
        (lambda x: x + torch.rand(4), "rand"),
        (lambda x: x * [1.0, 2.0][x.argmax()], "item"),
        (lambda x: x[x >= 0], "computed mask"),
    ],
)
def test_a_missing_operation_is_named(function, named):
    with pytest.raises(Unsupported, match=named):
        on_lanes(function, x=np.ones((1, 4), np.float32))
