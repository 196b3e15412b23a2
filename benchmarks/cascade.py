"""Times 100 cascade-correlation nets on the two spirals, once their kernels are compiled.

That is births, both phases, logging, probes and the final test. The CMU C program took 2.2 s on a
core where the JAX baseline made 3.7 million steps a second, and is scaled by that baseline here.
"""

import statistics
import time

from slotlab.studies.config.reading import read_study
from slotlab.training.backends import choose_backend
from slotlab.training.block import Block

SEEDS = range(100)
C_SECONDS, C_BASELINE = 2.2, 3.7e6


def report(repeats: int, baseline: float) -> None:
    trainer = read_study("spirals").conditions[0].trainer()
    backend, seconds = choose_backend(trainer), []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        results = Block(trainer, backend, SEEDS).advance(float("inf")).tables["results"]
        seconds.append(time.perf_counter() - began)
    ours, theirs = statistics.median(seconds[1:]), C_SECONDS * C_BASELINE / baseline
    print(
        f"\nTwo spirals: {len(SEEDS)} cascades, beside a JAX baseline of {baseline / 1e6:.2f} M\n"
    )
    print("| Solved | Mean units | Mean epochs | First time | Seconds | C program, scaled |")
    print("| --- " * 6 + "|")
    cells = [str(sum(results["status"] == "solved")), f"{results['units'].mean():.1f}"]
    cells += [f"{results['epochs'].mean():,.0f}", f"{seconds[0]:.1f}", f"{ours:.2f}"]
    print("|", " | ".join([*cells, f"{theirs:.2f} ({theirs / ours:.1f}× ours)"]), "|", flush=True)
