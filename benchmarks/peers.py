"""The baselines: the reference workload as someone without slotlab would write it.

Gated memories learn online from one-hot symbols, with one Adam update after each window of
truncated backpropagation. The peers have every advantage: their data are made beforehand, they
record nothing, they have one output where slotlab has two, and compiling is not timed.

    python benchmarks/peers.py jax 4 2 30      prints learner-steps a second
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

SYMBOLS, RATE = 8, 0.01
POPULATIONS, WINDOWS_PER_CALL = (16, 64, 256), 20


def calls_per_second(call: Callable[[], object], seconds: float = 1.5) -> float:
    call()
    began, calls = time.perf_counter(), 0
    while time.perf_counter() < began + seconds:
        call()
        calls += 1
    return calls / (time.perf_counter() - began)


def jax_rate(slots: int, cells: int, window: int) -> float:
    """`jit(vmap(scan))`, at the best of several population sizes."""
    import jax
    import jax.numpy as jnp

    width, gates = slots * cells, 3 * slots

    def window_loss(weights: Any, state: Any, symbols: Any, targets: Any) -> Any:
        def cell(state: Any, seen: Any) -> Any:
            net = seen + state[0] @ weights["recurrent"]
            update, forget, output = jax.nn.sigmoid(net[:gates]).reshape(3, slots, 1)
            memory = forget * state[1] + update * jnp.tanh(net[gates:]).reshape(slots, cells)
            hidden = (output * jnp.tanh(memory)).reshape(width)
            return (hidden, memory), hidden

        # The inputs' share of every step is one product, outside the scan.
        seen = jax.nn.one_hot(symbols, SYMBOLS) @ weights["input"] + weights["bias"]
        state, hiddens = jax.lax.scan(cell, state, seen)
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
        "input": (SYMBOLS, gates + width),
        "recurrent": (width, gates + width),
        "bias": (gates + width,),
        "readout": (width,),
        "offset": (),
    }
    random = np.random.default_rng(0)

    def rate(n: int) -> float:
        weights = {k: jnp.float32(random.normal(0, 0.3, (n, *s))) for k, s in shapes.items()}
        rest = {k: jnp.zeros_like(w) for k, w in weights.items()}
        learners = weights, rest, rest, (jnp.zeros((n, width)), jnp.zeros((n, slots, cells)))
        size = (n, WINDOWS_PER_CALL, window)
        data = (
            jnp.int32(random.integers(SYMBOLS, size=size)),
            jnp.float32(random.integers(2, size=size)),
        )
        steps = n * WINDOWS_PER_CALL * window
        return steps * calls_per_second(lambda: jax.block_until_ready(train(learners, data)))

    return max(map(rate, POPULATIONS))


def torch_rate(slots: int, cells: int, window: int) -> float:
    """One `nn.LSTM` of the same width for one seed, which is the usual body of a Tune trial."""
    import torch

    torch.set_num_threads(1)
    net = torch.nn.LSTM(SYMBOLS, slots * cells)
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
    peer, *sizes = sys.argv[1:]
    print(round({"jax": jax_rate, "torch": torch_rate}[peer](*map(int, sizes))))
