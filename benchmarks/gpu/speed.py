"""Times gated memories on a GPU, beside JAX on the same card."""

import importlib.util
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peers
import torch
from timing import heading, row

from slotlab.engine.cuda.driver import gpu
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.reading import read_study
from slotlab.training.block import Block

NETS = ((4, 2), (8, 2), (32, 1))
SEEDS = (4096, 65_536)
EPOCHS, WINDOW = 1000, 30
SIZES = [(*net, seeds) for net in NETS for seeds in SEEDS]


class Ours(NamedTuple):
    kernel: float  # learner-steps a second
    epochs: float
    seconds: float  # of the whole block


def workload(slots: int, cells: int) -> Condition:
    changes = {"model.slots": slots, "model.cells": cells, "training.max_epochs": EPOCHS}
    return read_study(Path(__file__).parents[1] / "reference.toml", changes).conditions[0]


def ours(slots: int, cells: int, seeds: int) -> Ours:
    condition, began = workload(slots, cells), time.perf_counter()
    trainer = condition.trainer()
    block = Block(trainer, condition.backend().on(gpu()), range(seeds))
    block.step()
    aside = time.perf_counter()
    kernel = _kernel_rate(block)
    first = time.perf_counter()
    for _ in range(EPOCHS - 2):
        block.step()
    epochs = seeds * trainer.epoch_steps * (EPOCHS - 2) / (time.perf_counter() - first)
    while not block.done:
        block.step()
    return Ours(kernel, epochs, time.perf_counter() - began - (first - aside))


def _kernel_rate(block: Block) -> float:
    """As for JAX: the cases are on the GPU already, and nothing comes back."""
    learners, draw = len(block.loop.live), np.random.default_rng(0).integers
    shape, engine = (peers.STEPS_PER_CALL, learners), block.backend.engine(block.trainer.learning)
    cohort = block.loop.epochs.cohort.kept(np.arange(learners))
    cases = {"symbol": draw(8, size=shape), "response": draw(2, size=shape)}
    cases = {key: engine.hold(array.astype(np.float32)) for key, array in cases.items()}
    calls = peers.calls_per_second(lambda: (cohort.train(cases), torch.cuda.synchronize()), 0.5)
    return calls * shape[0] * shape[1]


def theirs() -> list[float | None]:
    """JAX at each size, if it can use the GPU. Unrolling its scan makes it faster there."""
    if not importlib.util.find_spec("jax"):
        return [None] * len(SIZES)
    import jax

    def rate(slots: int, cells: int, seeds: int) -> float:
        call = peers.jax_call("gated-memory", slots, cells, WINDOW, seeds, unroll=WINDOW)
        return seeds * peers.STEPS_PER_CALL * peers.calls_per_second(call, 0.5)

    return [_if_it_fits(rate, size) if jax.default_backend() == "gpu" else None for size in SIZES]


def _if_it_fits(measure: Callable[..., Any], size: tuple[int, ...]) -> Any:
    try:
        return measure(*size)
    except RuntimeError as error:
        if "out of memory" not in str(error).lower():
            raise
        return None


def report() -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rates = pool.submit(theirs).result()  # JAX keeps the GPU's memory until its process ends
    title = f"Million learner-steps a second, on one {gpu().name}"
    heading(title, "Net", "Seeds", "JAX", "Kernel", f"{EPOCHS:,} epochs", "Whole block")
    for (slots, cells, seeds), peer in zip(SIZES, rates, strict=True):
        figures = ["out of memory", "", ""]
        if found := _if_it_fits(ours, (slots, cells, seeds)):
            figures = [_beside(rate, peer) for rate in found[:2]] + [f"{found.seconds:.0f} s"]
        row(f"{slots}×{cells}", f"{seeds:,}", _beside(peer) if peer else "", *figures)


def _beside(rate: float, peer: float | None = None) -> str:
    return f"{rate / 1e6:,.0f}" + (f" ({rate / peer:.1f}×)" if peer else "")
