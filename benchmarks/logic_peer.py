"""The plain logic stream in JAX. Its data and weights are made beforehand, and it records nothing.

python benchmarks/logic_peer.py SEEDS WIDTH      prints learner-steps a second, after compiling
"""

import itertools
import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

SEEDS, WIDTH = map(int, sys.argv[1:])
RATE, MOMENTUM, BLOCK, WIDTHS = 0.6 / WIDTH, 0.5, 16_000 // WIDTH, (3, WIDTH, WIDTH, 1)
TABLES = np.array([[0, 0, 0, 1], [0, 1, 1, 1], [1, 1, 0, 0], [0, 1, 1, 0]])  # AND, OR, NOT, XOR


def loss(layers: Any, x: Any, y: Any) -> Any:
    for number, (weight, bias) in enumerate(layers):
        x = (weight * (jnp.tanh(x) if number else x)).sum(1) + bias
    return jnp.square(x[0] - y)


def update(learner: Any, case: Any) -> Any:
    layers, velocity = learner
    velocity = jax.tree.map(lambda v, g: MOMENTUM * v + g, velocity, jax.grad(loss)(layers, *case))
    return (jax.tree.map(lambda w, v: w - RATE * v, layers, velocity), velocity), None


def seconds(seeds: int, axis: int) -> float:
    """`axis` is where the learners lie in each array: first, or last."""
    random = np.random.default_rng(0)

    def placed(array: Any) -> Any:
        return jnp.float32(np.moveaxis(array, 0, axis))

    layers = [
        [placed(random.uniform(-1, 1, (seeds, *s)) / n**0.5) for s in ((m, n), (m,))]
        for n, m in itertools.pairwise(WIDTHS)
    ]
    operator, case = np.repeat(np.arange(4), BLOCK), random.integers(4, size=(seeds, 4 * BLOCK))
    x = np.stack(np.broadcast_arrays(operator / 4, case // 2, case % 2), -1, dtype=np.float32)
    data = [jnp.moveaxis(placed(a), 1 + axis, 0) for a in (x, TABLES[operator, case])]
    step = jax.vmap(update, in_axes=axis, out_axes=(axis, None))
    train = jax.jit(lambda learners, data: jax.lax.scan(step, learners, data)[0])
    learners = layers, jax.tree.map(jnp.zeros_like, layers)
    compiled = train.lower(learners, data).compile()
    began = time.perf_counter()
    jax.block_until_ready(compiled(learners, data))
    return time.perf_counter() - began


if __name__ == "__main__":
    print(SEEDS * 4 * BLOCK / min(seconds(SEEDS, axis) for axis in (0, -1)))
