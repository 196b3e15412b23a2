"""Checks the GPU's kernels on any machine, and with a GPU also runs and times them.

It needs no Ray, no altair and no network. It exits with 1 if any result differs from the CPU's.
"""

import argparse
import multiprocessing
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor

import torch
from gpu import assembly, small_studies, speed
from timing import heading, row

from slotlab.engine.cuda.driver import gpu

MOST_PROCESSES = 8


def checked(name: str) -> tuple[list[list[str]], list[assembly.Assembled]]:
    torch.set_num_threads(1)
    host = assembly.Assembling(name)
    devices = [host, gpu()] if torch.cuda.is_available() else [host]
    return small_studies.differences(name, devices), host.kernels


def timed_kernels(net: tuple[int, int]) -> list[assembly.Assembled]:
    """Large cohorts get other teams than the small studies do."""
    condition, host = speed.workload(*net), assembly.Assembling("{}x{}".format(*net))
    engine = condition.backend().on(host).engine(condition.trainer().learning)
    for seeds in speed.SEEDS:
        engine.kernel(True, seeds)
    return host.kernels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-timing", action="store_true", help="only compare and assemble")
    options = parser.parse_args()
    has_gpu, names = torch.cuda.is_available(), list(small_studies.STUDIES)
    assembly.ptxas()
    shutil.rmtree(assembly.FOLDER, ignore_errors=True)
    assembly.FOLDER.mkdir(parents=True)
    processes = min(os.cpu_count() or 1, MOST_PROCESSES)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        studies, large = pool.map(checked, names), pool.map(timed_kernels, speed.NETS)
        differences, kernels = zip(*studies, strict=True)
        kernels = [kernel for each in (*kernels, *large) for kernel in each]

    architectures = ", ".join(f"sm_{each}" for each in assembly.CAPABILITIES)
    columns = "Threads", "Shared bytes", "Registers", "Spilt bytes"
    heading(f"{len(kernels)} kernels assemble for {architectures}", "File", *columns)
    for file, threads, shared, *each in kernels:
        row(file, threads, f"{shared:,}", *(", ".join(map(str, numbers)) for numbers in each))
    devices = ["Host run", gpu().name] if has_gpu else ["Host run"]
    heading(
        f"Tables and weights of {len(small_studies.SEEDS)} seeds, against CPU lanes",
        "Study",
        *devices,
    )
    for name, found in zip(names, differences, strict=True):
        row(name, *(f"DIFFERS in {', '.join(keys[:3])}" if keys else "same bits" for keys in found))
    if any(keys for found in differences for keys in found):
        sys.exit(1)
    if not has_gpu:
        print("\nThere is no GPU here, so no kernel was launched or timed.")
    elif not options.no_timing:
        speed.report()


if __name__ == "__main__":
    main()
