"""State, time and updates: lanes, in each layout and as a GPU's kernel, against torch."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from slotlab.engine.batched import Batched
from slotlab.engine.cuda import kernel
from slotlab.engine.cuda.backend import Cuda
from slotlab.engine.cuda.devices import DeviceError, HostRun
from slotlab.engine.cuda.plan import Team
from slotlab.engine.cuda.targets import Nvptx
from slotlab.engine.lanes.backend import Lanes
from slotlab.engine.lanes.emit import emit
from slotlab.engine.lanes.layout import Layout, faster_alone
from slotlab.engine.lanes.native import Processor, optimised
from slotlab.engine.lanes.schedule import lower
from slotlab.engine.rule import Rule, select, shapes_of

N = 6
MASK = (torch.arange(N * N).view(N, N) % 3 > 0).float()

# Each takes weights w and v, states p and q, and an input x, and gives the next p and q.
CELLS = {
    "plain": lambda w, v, p, q, x: ((w @ p + x).tanh(), q * v.sigmoid() + p),
    "masked": lambda w, v, p, q, x: (((w * MASK) @ p + x).tanh(), q + v),
    "used twice": lambda w, v, p, q, x: ((w @ p + x).tanh(), (w.T @ q * v).tanh()),
    "reparameterised": lambda w, v, p, q, x: ((w.tanh() / w.norm() @ (p + x)).tanh(), q * v.exp()),
    "broadcast product": lambda w, v, p, q, x: ((w * (p + x)).sum(-1).tanh(), q + v),
    "swapped": lambda w, v, p, q, x: (q, p),
    "shifted": lambda w, v, p, q, x: (torch.cat([(w @ x)[:1], p[:-1]]), q.flip(0)),
    "same twice": lambda w, v, p, q, x: ((w @ q + x).tanh(),) * 2,
    "weight as state": lambda w, v, p, q, x: (v, p + w[0]),
    "input as state": lambda w, v, p, q, x: (x, w @ p),
    "reset": lambda w, v, p, q, x: (torch.where(x[0] > 0, v, (w @ p + x).tanh()), q * 0 + 1),
    "batch": lambda w, v, p, q, x: ((torch.stack([p, q, x]) @ w).tanh().mean(0), q + v),
}


def rule_for(cell, window):
    def step(weights, fixed, state, case):
        p, q = cell(weights["w"], weights["v"], state["p"], state["q"], case["x"])
        return {"p": p, "q": q}, {
            "loss": ((p + q) * weights["v"] - case["x"]).square().mean(),
            "p": p,
        }

    def update(weights, gradients, optimizer, fixed):
        # The new weights read the old trace, and the new trace reads the old weights.
        new = {k: weights[k] - fixed["rate"] * (gradients[k] + optimizer["trace"]) for k in weights}
        return new, {"trace": 0.1 * weights["v"].flip(0)}

    return Rule(step, update, window, {"x": (N,)})


def start(learners=19, steps=12):
    random = np.random.default_rng(1)
    shapes = {"weights/w": (N, N)} | dict.fromkeys(
        ["weights/v", "state/p", "state/q", "optimizer/trace"], (N,)
    )
    population = {
        k: random.normal(0, 0.3, (learners, *s)).astype(np.float32) for k, s in shapes.items()
    }
    population["fixed/rate"] = random.uniform(0, 0.05, learners).astype(np.float32)
    population["other"] = np.arange(learners)
    return population, {"x": random.normal(size=(steps, N, learners)).astype(np.float32)}


def life(engine, population, cases):
    cohort = engine.load(population)
    trained, frozen = cohort.train(cases), cohort.run(cases)
    records = {
        f"{k} {n}": np.moveaxis(r[k], -1, 0) for n, r in enumerate([trained, frozen]) for k in r
    }
    return cohort.arrays | records


def agree(rule, device):
    population, cases = start()
    got = life(lanes := Lanes(lowered := lower(rule, shapes_of(population))), population, cases)
    assert_identical(got, life(Lanes(lowered, alone=True), population, cases))
    assert_identical(got, life(Cuda(lanes, device), population, cases))
    for key, expected in life(Batched(rule), population, cases).items():
        np.testing.assert_allclose(got[key], expected, rtol=2e-4, atol=2e-5, err_msg=key)


@pytest.mark.parametrize("window", [1, 4])
@pytest.mark.parametrize("name", CELLS)
def test_lanes_agrees_with_torch(name, window, device):
    agree(rule_for(CELLS[name], window), device)


MOVES = [
    lambda a, b, w: (a * b).tanh(),
    lambda a, b, w: a.roll(1) - b,
    lambda a, b, w: (w @ a).sigmoid(),
    lambda a, b, w: (b @ w).tanh() + a,
    lambda a, b, w: torch.cat([a[3:], b[:3]]),
    lambda a, b, w: a.view(2, 3).T.flatten(),
    lambda a, b, w: (a.view(3, 2) * b[:3, None].sigmoid()).flatten(),
    lambda a, b, w: a.softmax(0) + b.mean(),
    lambda a, b, w: torch.stack([a[::2], b[1::2]], dim=1).flatten(),
    lambda a, b, w: w[2] + a.detach(),
]


@settings(max_examples=16)
@given(
    st.lists(st.tuples(st.sampled_from(MOVES), *[st.integers(0, 20)] * 2), min_size=2, max_size=8),
    st.sampled_from([1, 2, 6]),
)
@pytest.mark.slow
def test_random_cells_agree_with_torch(device, moves, window):
    def cell(w, v, p, q, x):
        values = [v, p, q, x]
        for move, i, j in moves:
            values.append(move(values[~(i % len(values))], values[~(j % len(values))], w))
        return values[-1].tanh(), values[-2].clamp(-1, 1)

    agree(rule_for(cell, window), device)


@pytest.mark.parametrize(
    "name", ["plain", "masked", "used twice", "reparameterised", "broadcast product"]
)
def test_weight_gradients_are_deferred_to_the_end_of_the_window(name):
    schedule = lower(rule_for(CELLS[name], 4), shapes_of(start()[0])).train
    totals = [s for s in schedule.after if s.op == "total" and s.write.index.size == N * N]
    assert totals
    # Each multiplies two thin factors: no step has built, and taped, a whole matrix.
    assert all(view.buffer.size <= N for total in totals for view in total.reads[:2])


@pytest.fixture(scope="module")
def lowered():
    return lower(rule_for(CELLS["reparameterised"], 4), shapes_of(start()[0]))


def assert_identical(a, b):
    for key in a:
        np.testing.assert_array_equal(a[key], b[key], err_msg=key)


def test_bits_do_not_depend_on_lane_or_neighbours(lowered):
    (population, cases), engine = start(40), Lanes(lowered)
    whole = life(engine, population, cases)
    population["weights/w"][4] = np.nan
    for rows in ([33], [39, 4, 2], list(range(20, 3, -1))):
        part = life(engine, select(population, rows), {"x": cases["x"][..., rows]})
        sound = np.array(rows) != 4
        assert_identical(select(part, sound), select(whole, np.array(rows)[sound]))
        assert np.isnan(part["loss 0"][~sound]).all()


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("lanes", [4, 8])
def test_bits_do_not_depend_on_vector_width_or_instruction_set(lowered, lanes, alone):
    other = replace(Processor.host(), lanes=lanes, registers=16)
    if "+avx2" in other.features:
        other = replace(other, cpu="haswell", features="")
    got = life(Lanes(lowered, other, alone=alone), *start())
    assert_identical(got, life(Lanes(lowered), *start()))


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize(
    ("triple", "cpu", "fused", "foreign"),
    [
        ("x86_64-unknown-linux-gnu", "haswell", r"vfmadd\d+ps.*%ymm", r"%zmm|vfmadd\d+ss|fmaf"),
        ("aarch64-unknown-linux-gnu", "cortex-a76", r"fmla\s+v\d+\.4s", r"fmadd\s+s|fmaf"),
        ("arm64-apple-darwin", "apple-m1", r"fmla\.4s", r"fmadd\s+s|fmaf"),
    ],
)
def test_avx2_and_neon_get_vector_code(lowered, triple, cpu, fused, foreign, alone):
    processor, train = Processor(triple, cpu, "", 8, 16), lowered.train
    layout = Layout.alone(lowered, train, 8) if alone else Layout.abreast(train)
    module, machine = optimised(emit(lowered, layout, processor)[0], processor)
    code = machine.emit_assembly(module)
    assert re.search(fused, code)
    assert not re.search(foreign, code)


@pytest.mark.parametrize("team", [Team(32, 1), Team(4, 8), Team(1, 32), Team(16, 32)], ids=str)
def test_bits_do_not_depend_on_how_a_gpus_threads_share_the_work(lowered, device, team):
    lanes, inputs = Lanes(lowered), start(75)
    assert_identical(life(lanes, *inputs), life(Cuda(lanes, device, team), *inputs))


@pytest.mark.parametrize("shared_bytes", [0, 400])
def test_bits_do_not_depend_on_what_fits_in_shared_memory(
    lowered, device, monkeypatch, shared_bytes
):
    monkeypatch.setattr(device, "shared_bytes", shared_bytes)
    lanes = Lanes(lowered)
    assert_identical(life(lanes, *start()), life(Cuda(lanes, device), *start()))


def test_ptx_rounds_each_operation_and_flushes_denormals(lowered):
    """With no `.rn`, the assembler may fuse a product with a sum, and so change a bit."""

    class Writing(HostRun):
        def compile(self, write):
            self.ptx = write(Nvptx).ptx(80)
            return super().compile(write)

    Cuda(Lanes(lowered), writing := Writing()).kernel(True, 4096)
    found = set(
        re.findall(r"\b(?:add|sub|mul|fma|mad|div|rcp|r?sqrt|ex2|lg2|tanh)\S*\.f32", writing.ptx)
    )
    assert {"fma.rn.ftz.f32", "div.rn.ftz.f32", "sqrt.rn.ftz.f32"} <= found
    assert all(instruction.endswith(".rn.ftz.f32") for instruction in found)
    assert "bar.sync" in writing.ptx


def test_a_kernel_that_lacks_its_barriers_is_caught_before_it_trains(lowered, monkeypatch):
    monkeypatch.setattr(kernel, "phases", lambda loops: [loops])
    population, cases = start()
    cohort = Cuda(Lanes(lowered), HostRun(), Team(4, 8)).load(population)
    with pytest.raises(DeviceError, match="the host run does not compute what the CPU does"):
        cohort.train(cases)
    assert_identical(population, cohort.arrays)


def test_a_net_goes_alone_only_if_it_is_large_or_has_few_neighbours():
    def alone(width, learners):
        rule = Rule(lambda w, *_: ({}, {"sum": w["w"].sum()}), None, 1, {"x": ()})
        example = {"weights/w": np.zeros((1, width), np.float32)}
        return faster_alone(lower(rule, shapes_of(example)), learners, 16)

    assert [alone(350, learners) for learners in (1, 16, 17, 256)] == [True, False, False, False]
    assert all(alone(20_000, learners) for learners in (1, 16, 256))


def test_a_lowered_rule_survives_pickling(lowered):
    copy = pickle.loads(pickle.dumps(lowered))
    assert_identical(life(Lanes(copy), *start()), life(Lanes(lowered), *start()))


def test_denormals_are_flushed_inside_and_only_inside(lowered):
    population, cases = start()
    population["weights/v"][:] = 0
    population["state/q"][:] = 1e-40
    cohort = Lanes(lowered).load(population)
    cohort.run(cases)
    assert not cohort.arrays["state/q"].any()
    assert np.float32(1e-40) * np.float32(2) > 0


@pytest.mark.parametrize("backend", ["lanes", "cuda", "torch"])
def test_part_of_a_window_is_refused(lowered, backend, device):
    population, cases = start(steps=6)
    engines = {"lanes": Lanes(lowered), "torch": Batched(rule_for(CELLS["plain"], 4))}
    engine = engines.get(backend) or Cuda(engines["lanes"], device)
    with pytest.raises(ValueError, match="whole number of windows"):
        engine.load(population).train(cases)
