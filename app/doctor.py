"""`slotlab doctor`: the devices here, and whether each back end trains as plain torch does."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from slotlab.engine.lanes.native import Processor
from slotlab.engine.rule import Steps, group
from slotlab.reports.sections import SECTIONS
from slotlab.studies.cluster import cores
from slotlab.studies.condition import Condition
from slotlab.training.backends import Backend
from slotlab.training.recipe import Recipe

MODELS = ("gated-memory", "lstm", "gru", "srn", "mlp")
WINDOWS, TOLERANCE, SECONDS = 4, 1e-4, 1.0  # four windows reach a CUDA graph's replay
TIMED = {"cpu": 256, "cuda": 8192}  # learners


def examine(say: Callable[[str], None]) -> bool:
    """Whether every back end agreed."""
    host, gpus = Processor.host(), range(torch.cuda.device_count())
    say(f"cpu: {host.cpu}, {cores()} cores, {host.lanes} lanes; torch {torch.__version__}")
    for k in gpus:
        own = torch.cuda.get_device_properties(k)
        say(f"cuda:{k}: {own.name}, {own.total_memory / 1e9:.0f} GB")
    if not gpus:
        say("cuda: none found" + ", and this torch was built without it" * (not torch.version.cuda))
    recipes = [_recipe(kind) for kind in MODELS]
    cases, sound = _cases(WINDOWS * recipes[0].training.window, 1), True
    expected = [_plain(recipe, cases) for recipe in recipes]
    say(f"\nEach of {', '.join(MODELS)}, against torch.optim.Adam for {WINDOWS} updates:")
    for name, device in [
        ("lanes", "cpu"),
        ("torch", "cpu"),
        *(("torch", f"cuda:{k}") for k in gpus),
    ]:
        backends = [
            Backend.choose(r) if name == "lanes" else Backend(device=device) for r in recipes
        ]
        apart = []
        for recipe, backend, weights in zip(recipes, backends, expected, strict=True):
            cohort = backend.engine(recipe).load(recipe.population([0]))
            cohort.train(cases)
            ours = group(cohort.arrays, "weights")
            apart += [np.abs(ours[key][0] - weight).max() for key, weight in weights.items()]
        agrees, learners = bool(np.max(apart) < TOLERANCE), TIMED[device.partition(":")[0]]
        verdict = f"{'agrees' if agrees else 'DISAGREES'}, within {np.max(apart):.0e}"
        rate = f"{_rate(recipes[0], backends[0], learners) / 1e6:,.2f} million steps a second"
        say(f"  {name} on {device}: {verdict}; {rate} for {learners:,} gated memories")
        sound &= agrees
    return sound


def _recipe(kind: str) -> Recipe:
    tables: dict[str, Any] = {section: {} for section in SECTIONS}
    tables |= {"task": {"kind": "12ax"}, "model": {"kind": kind}, "analysis": {"seeds": 0}}
    return Condition.resolve(kind, tables, Path(), 0).recipe()


def _cases(steps: int, learners: int) -> Steps:
    draw = np.random.default_rng(0).integers
    return {"symbol": draw(8, size=(steps, learners)), "response": draw(2, size=(steps, learners))}


def _plain(recipe: Recipe, cases: Steps) -> dict[str, Any]:
    module: Any = recipe.learner.module(recipe.population([0]), 0)
    adam = torch.optim.Adam(module.parameters(), recipe.training.learning_rate)
    symbols, responses = (torch.tensor(own).view(WINDOWS, -1) for own in cases.values())
    state = module.initial_state()
    for inputs, targets in zip(torch.eye(8)[symbols], responses, strict=True):
        logits, state = [], tuple(part.detach() for part in state)
        for x in inputs:
            state, own = module(state, x)
            logits.append(own)
        adam.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(torch.stack(logits), targets))
        adam.step()
    return {name: weight.detach().numpy() for name, weight in module.named_parameters()}


def _rate(recipe: Recipe, backend: Backend, learners: int) -> float:
    newborn = recipe.population([0])
    cohort = backend.engine(recipe).load({k: a.repeat(learners, 0) for k, a in newborn.items()})
    cohort.train(cases := _cases(recipe.epoch_steps, learners))
    began, epochs = time.perf_counter(), 0
    while time.perf_counter() - began < SECONDS:
        cohort.train(cases)
        epochs += 1
    return epochs * recipe.epoch_steps * learners / (time.perf_counter() - began)
