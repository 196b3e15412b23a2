"""`slotlab doctor`: the devices here, and whether each back end trains as plain torch does."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from slotlab.engine.backend import Backend
from slotlab.engine.backends import TorchBackend
from slotlab.engine.cuda import driver
from slotlab.engine.cuda.devices import DeviceError
from slotlab.engine.lanes.native import Processor
from slotlab.engine.rule import Steps, group
from slotlab.reports.store.study_keys import SECTIONS
from slotlab.studies.cluster import cores
from slotlab.studies.config.condition import Condition
from slotlab.training.backends import choose_backend
from slotlab.training.trainer import Trainer

MODELS = ("gated-memory", "lstm", "gru", "srn", "mlp")
WINDOWS, TOLERANCE, SECONDS = 4, 1e-4, 1.0
TIMED = {"cpu": 256, "cuda": 8192}  # learners


def examine(say: Callable[[str], None]) -> bool:
    """Reports on each back end through `say`. Returns whether all agreed with plain torch."""
    host, gpus = Processor.host(), range(torch.cuda.device_count())
    say(f"cpu: {host.cpu}, {cores()} cores, {host.lanes} lanes; torch {torch.__version__}")
    for k in gpus:
        card = torch.cuda.get_device_properties(k)
        say(f"cuda:{k}: {card.name}, {card.total_memory / 1e9:.0f} GB")
    if not gpus:
        reason = "" if torch.version.cuda else ", and this torch was built without it"
        say(f"cuda: none found{reason}")
    trainers = [_trainer(kind) for kind in MODELS]
    cases, sound = _cases(WINDOWS * trainers[0].training.window, 1), True
    expected = [_plain_torch_weights(trainer, cases) for trainer in trainers]
    say(f"\nEach of {', '.join(MODELS)}, against torch.optim.Adam for {WINDOWS} updates:")
    lanes = [choose_backend(trainer) for trainer in trainers]
    kinds: dict[str, Callable[[], list[Backend]]] = {
        "lanes on cpu": lambda: lanes,
        "torch on cpu": lambda: [TorchBackend() for _ in trainers],
    }
    kinds |= {f"lanes on cuda:{k}": functools.partial(_on_gpu, lanes, k) for k in gpus}
    for name, make in kinds.items():
        try:
            backends = make()
            triples = zip(trainers, backends, expected, strict=True)
            apart = np.max([_apart(*triple, cases) for triple in triples])
            learners = TIMED["cuda" if backends[0].queues_work else "cpu"]
            rate = _steps_per_second(trainers[0], backends[0], learners)
        except DeviceError as error:
            say(f"  {name}: CANNOT BE USED: {error}")
            sound = False
            continue
        verdict = f"{'agrees' if apart < TOLERANCE else 'DISAGREES'}, within {apart:.0e}"
        speed = f"{rate / 1e6:,.2f} million steps a second for {learners:,} gated memories"
        say(f"  {name}: {verdict}; {speed}")
        sound &= bool(apart < TOLERANCE)
    return sound


def _on_gpu(backends: list[Backend], number: int) -> list[Backend]:
    return [backend.on(driver.gpu(number)) for backend in backends]


def _apart(trainer: Trainer, backend: Backend, expected: dict[str, Any], cases: Steps) -> float:
    """The greatest difference between a trained weight and that of plain torch."""
    cohort = backend.engine(trainer.learning).load(trainer.population([0]))
    cohort.train(cases)
    ours = group(cohort.arrays, "weights")
    return float(np.max([np.abs(ours[key][0] - weight).max() for key, weight in expected.items()]))


def _trainer(kind: str) -> Trainer:
    tables: dict[str, Any] = {section: {} for section in SECTIONS}
    tables |= {"task": {"kind": "12ax"}, "model": {"kind": kind}, "analysis": {"seeds": 0}}
    return Condition.resolve(kind, tables, Path(), 0).trainer()


def _cases(steps: int, learners: int) -> Steps:
    draw = np.random.default_rng(0).integers
    return {"symbol": draw(8, size=(steps, learners)), "response": draw(2, size=(steps, learners))}


def _plain_torch_weights(trainer: Trainer, cases: Steps) -> dict[str, Any]:
    module: Any = trainer.learner.module(trainer.population([0]), 0)
    adam = torch.optim.Adam(module.parameters(), trainer.training.learning_rate)
    symbols, responses = (torch.tensor(array).view(WINDOWS, -1) for array in cases.values())
    state = module.initial_state()
    for inputs, targets in zip(torch.eye(8)[symbols], responses, strict=True):
        logits, state = [], tuple(part.detach() for part in state)
        for x in inputs:
            state, outputs = module(state, x)
            logits.append(outputs)
        adam.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(torch.stack(logits), targets))
        adam.step()
    return {name: weight.detach().numpy() for name, weight in module.named_parameters()}


def _steps_per_second(trainer: Trainer, backend: Backend, learners: int) -> float:
    newborn = trainer.population([0])
    engine = backend.engine(trainer.learning)
    cohort = engine.load({key: array.repeat(learners, 0) for key, array in newborn.items()})
    drawn = _cases(trainer.epoch_steps, learners)
    cases = {key: engine.hold(array) for key, array in drawn.items()}
    cohort.train(cases)["error"].any(0)
    began, epochs = time.perf_counter(), 0
    while time.perf_counter() - began < SECONDS:
        cohort.train(cases)["error"].any(0)  # reading the result waits for a GPU
        epochs += 1
    return epochs * trainer.epoch_steps * learners / (time.perf_counter() - began)
