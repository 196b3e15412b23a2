"""The baselines: recurrent nets as someone without slotlab would write them.

They learn online from one-hot symbols, with one Adam update after each window of
truncated backpropagation. The peers have every advantage: their data are made beforehand, they
record nothing, they have one output where slotlab has two, and compiling is not timed.

    python benchmarks/peers.py jax gated-memory 4 2 30 256      prints learner-steps a second
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

SYMBOLS, RATE = 8, 0.01
POPULATIONS, STEPS_PER_CALL = (16, 64, 256), 600


def calls_per_second(call: Callable[[], object], seconds: float = 1) -> float:
    call()
    began, calls = time.perf_counter(), 0
    while time.perf_counter() < began + seconds:
        call()
        calls += 1
    return calls / (time.perf_counter() - began)


def jax_rate(kind: str, slots: int, cells: int, window: int, seeds: int) -> float:
    """At the best of several ways to share out the seeds."""
    populations = {min(n, seeds) for n in POPULATIONS} | ({1} if slots * cells > 32 else set())
    calls = {n: jax_call(kind, slots, cells, window, n) for n in populations}
    steps = STEPS_PER_CALL // window * window
    return max(n * steps * calls_per_second(call) for n, call in calls.items())


def jax_call(
    kind: str, slots: int, cells: int, window: int, seeds: int, unroll: int = 1
) -> Callable[[], object]:
    """`jit(vmap(scan))`, for the whole windows in `STEPS_PER_CALL` steps."""
    import jax
    import jax.numpy as jnp
    from jax.nn import sigmoid

    width = slots * cells

    def gated(state: Any, seen: Any, recalled: Any) -> Any:
        net = seen + recalled
        update, forget, output = sigmoid(net[: 3 * slots]).reshape(3, slots, 1)
        memory = forget * state[1] + update * jnp.tanh(net[3 * slots :]).reshape(slots, cells)
        hidden = (output * jnp.tanh(memory)).reshape(width)
        return (hidden, memory), hidden

    def gru(state: Any, seen: Any, recalled: Any) -> Any:
        seen, recalled = seen.reshape(3, width), recalled.reshape(3, width)
        reset, keep = sigmoid(seen[:2] + recalled[:2])
        content = jnp.tanh(seen[2] + reset * recalled[2])
        hidden = content + keep * (state[0] - content)
        return (hidden,), hidden

    def srn(state: Any, seen: Any, recalled: Any) -> Any:
        hidden = jnp.tanh(seen + recalled)
        return (0.5 * state[0] + 0.5 * hidden,), hidden

    # An LSTM is a gated memory with one cell in each slot.
    cell, nets, states = {
        "gru": (gru, 3 * width, [(width,)]),
        "user": (gru, 3 * width, [(width,)]),
        "srn": (srn, width, [(width,)]),
    }.get(kind, (gated, 3 * slots + width, [(width,), (slots, cells)]))

    def window_loss(weights: Any, state: Any, symbols: Any, targets: Any) -> Any:
        # The inputs' share of every step is one product, outside the scan.
        seen = jax.nn.one_hot(symbols, SYMBOLS) @ weights["input"] + weights["bias"]
        state, hiddens = jax.lax.scan(
            lambda state, seen: cell(state, seen, state[0] @ weights["recurrent"]),
            state,
            seen,
            unroll=unroll,
        )
        hiddens = jax.nn.standardize(hiddens) if kind == "user" else hiddens
        logit = hiddens @ weights["readout"] + weights["offset"]
        return jnp.mean(jax.nn.softplus(logit) - targets * logit), state

    def one_window(learner: Any, data: Any) -> Any:
        weights, mean, square, state = learner
        slope, state = jax.grad(window_loss, has_aux=True)(weights, state, *data)
        mean = {k: 0.9 * mean[k] + 0.1 * slope[k] for k in weights}
        square = {k: 0.999 * square[k] + 0.001 * slope[k] * slope[k] for k in weights}
        weights = {k: weights[k] - RATE * mean[k] / (jnp.sqrt(square[k]) + 1e-8) for k in weights}
        return (weights, mean, square, state), None

    train = jax.jit(jax.vmap(lambda learner, data: jax.lax.scan(one_window, learner, data)[0]))
    shapes = {
        "input": (SYMBOLS, nets),
        "recurrent": (width, nets),
        "bias": (nets,),
        "readout": (width,),
        "offset": (),
    }
    random = np.random.default_rng(0)
    spread = min(0.3, width**-0.5)
    weights = {k: jnp.float32(random.normal(0, spread, (seeds, *s))) for k, s in shapes.items()}
    rest = {k: jnp.zeros_like(w) for k, w in weights.items()}
    learners = weights, rest, rest, tuple(jnp.zeros((seeds, *shape)) for shape in states)
    size = (seeds, STEPS_PER_CALL // window, window)
    data = (
        jnp.int32(random.integers(SYMBOLS, size=size)),
        jnp.float32(random.integers(2, size=size)),
    )
    return lambda: jax.block_until_ready(train(learners, data))


def torch_rate(kind: str, slots: int, cells: int, window: int, seeds: int) -> float:
    """One stock layer of the same width for one seed, which is the usual body of a Tune trial."""
    import torch

    torch.set_num_threads(1)
    layers = {"gru": torch.nn.GRU, "user": torch.nn.GRU, "srn": torch.nn.RNN}
    net = layers.get(kind, torch.nn.LSTM)(SYMBOLS, slots * cells)
    readout = torch.nn.Linear(slots * cells, 1)
    adam = torch.optim.Adam([*net.parameters(), *readout.parameters()], lr=RATE, fused=True)
    x = torch.eye(SYMBOLS)[torch.randint(SYMBOLS, (window, 1))]
    y = torch.randint(2, (window, 1, 1)).float()
    loss = torch.nn.BCEWithLogitsLoss()

    def one_window() -> None:
        adam.zero_grad()
        loss(readout(net(x)[0]), y).backward()
        adam.step()

    return window * calls_per_second(one_window)


if __name__ == "__main__":
    peer, kind, *sizes = sys.argv[1:]
    print(round({"jax": jax_rate, "torch": torch_rate}[peer](kind, *map(int, sizes))))
