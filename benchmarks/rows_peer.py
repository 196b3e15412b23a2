"""One hidden layer on minibatches, in JAX. Its rows are drawn beforehand. It records nothing.

python benchmarks/rows_peer.py INPUTS HIDDEN OUTPUTS BATCH LOSS      prints its rows a second
"""

import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

ROWS, RATE, BETAS, WORK = 256, 0.01, (0.9, 0.999), 4e9


def rate(inputs: int, hidden: int, outputs: int, batch: int, kind: str, seeds: int) -> float:
    def loss(net: Any, x: Any, y: Any) -> Any:
        said = jnp.tanh(x @ net[0] + net[1]) @ net[2] + net[3]
        each = jnp.square(said - y) if kind == "numbers" else jax.nn.softplus(said) - said * y
        return each.sum(1).mean()

    def train(net: Any, x: Any, y: Any, batches: Any) -> Any:
        def update(learner: Any, rows: Any) -> Any:
            net, mean, square, t = learner
            slopes = jax.grad(loss)(net, x[rows], y[rows])
            mean = jax.tree.map(lambda m, g: m + (1 - BETAS[0]) * (g - m), mean, slopes)
            square = jax.tree.map(lambda v, g: v + (1 - BETAS[1]) * (g * g - v), square, slopes)
            first, second = (1 - beta**t for beta in BETAS)
            net = jax.tree.map(
                lambda w, m, v: w - RATE * m / first / (jnp.sqrt(v / second) + 1e-8),
                net,
                mean,
                square,
            )
            return (net, mean, square, t + 1), None

        zeros = jax.tree.map(jnp.zeros_like, net)
        return jax.lax.scan(update, (net, zeros, zeros, 1.0), batches)[0][0]

    draw, updates = (
        np.random.default_rng(0),
        int(WORK / (seeds * batch * hidden * (inputs + outputs))),
    )
    shapes = (inputs, hidden), (hidden,), (hidden, outputs), (outputs,)
    arguments = (
        [jnp.float32(draw.normal(0, 0.1, (seeds, *shape))) for shape in shapes],
        *(jnp.float32(draw.random((seeds, ROWS, width)).round()) for width in (inputs, outputs)),
        jnp.int32(draw.integers(ROWS, size=(seeds, updates, batch))),
    )
    compiled = jax.jit(jax.vmap(train)).lower(*arguments).compile()
    began = time.perf_counter()
    jax.block_until_ready(compiled(*arguments))
    return seeds * updates * batch / (time.perf_counter() - began)


if __name__ == "__main__":
    *sizes, kind = sys.argv[1:]
    print(max(rate(*map(int, sizes), kind, seeds) for seeds in (1, 16, 64)))
