import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from slotlab.engine.backends import TorchBackend
from slotlab.engine.rule import group, select
from slotlab.training.growth import RULES
from slotlab.training.growth.trigger import Trigger

SHAPED = {
    "curriculum.stages": "shaping",
    "task.fillers": 2,
    "model.slots": 1,
    "growth.max_slots": 3,
}
FIXED_STAGES = SHAPED | {"curriculum.epochs": 2, "growth.rule": "manual"}


def grown(block):
    """Train until the first allocation, and give the learners as they then are."""
    while block.loop.setup.learner.units == 1:
        block.step()
    return select(block.loop.arrays, np.argsort(block.loop.arrays["seed"]))


@pytest.mark.parametrize(
    "training",
    [
        {"optimizer": "adam"},
        {"optimizer": "adam", "weight_decay": 0.01, "clip": 0.1},
        {"optimizer": "sgd", "momentum": 0.9, "learning_rate": 0.1},
        {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 0.01, "engine": "torch"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_frozen_weights_do_not_move_by_one_bit(block_for, finish, training):
    changes = {f"training.{key}": value for key, value in training.items()}
    changes |= {"growth.old_slots": "frozen", "growth.hold_readout": True, "growth.max_slots": 2}
    block = block_for(
        FIXED_STAGES | changes | {"training.max_epochs": 16, "analysis.seeds": 0}, range(5)
    )
    before = group(grown(block), "weights")
    after = group(finish(block).learners[2], "weights")
    # Rows are three gates of two slots, or two cells of each. The readout's columns are cells.
    first_slot = {"gates": np.s_[:, ::2], "content": np.s_[:, :2], "readout.weight": np.s_[..., :2]}
    for name, weight in after.items():
        moved = weight.view(np.uint32) != before[name].view(np.uint32)
        frozen = np.zeros(weight.shape, bool)
        frozen[first_slot.get(name) or first_slot.get(name.split(".")[0], np.s_[:0])] = True
        assert not moved[frozen].any(), name
        if name.endswith("bias") or name == "readout.weight":
            assert moved[~frozen].all(), name


@pytest.mark.parametrize(("old_slots", "share"), [("slowed", 0.25), ("untouched", 1)])
def test_the_update_after_growth_is_torchs_with_a_rate_and_a_clock_for_each_slot(
    block_for, old_slots, share
):
    changes = {"growth.old_slots": old_slots, "growth.silent": False}
    changes |= {"growth.slowing": 0.25} if old_slots == "slowed" else {}
    block = block_for(FIXED_STAGES | changes, [0])
    population, trainer = grown(block), block.loop.setup
    symbols, targets = np.arange(30) % 10, np.arange(30) % 2
    cohort = block.backend.engine(trainer.learning).load(population)
    cohort.train({"symbol": symbols[:, None], "response": targets[:, None]})

    module = trainer.learner.module(population, 0)
    state, loss = tuple(torch.tensor(population[f"state/{k}"][0]) for k in (0, 1)), 0
    for symbol, target in zip(symbols, targets, strict=True):
        state, logits = module(state, torch.eye(10)[symbol])
        loss += torch.nn.functional.cross_entropy(logits, torch.tensor(target)) / 30
    loss.backward()
    for cells, rate, updates in ((np.s_[:2], 0.01 * share, 40), (np.s_[2:], 0.01, 0)):
        bias = module.content.bias.detach()[cells].clone().requires_grad_()
        bias.grad, adam = module.content.bias.grad[cells], torch.optim.Adam([bias], rate)
        moments = {
            k: torch.tensor(a[0][cells])
            for k, a in group(population, "optimizer/content.bias").items()
        }
        adam.state[bias] = {
            "step": torch.tensor(float(updates)),
            "exp_avg": moments["mean"],
            "exp_avg_sq": moments["square"],
        }
        adam.step()
        np.testing.assert_allclose(
            cohort.arrays["weights/content.bias"][0][cells], bias.detach(), atol=2e-6
        )


@pytest.mark.parametrize("silent", [True, False])
def test_a_silent_new_slot_leaves_the_output_unchanged(block_for, silent):
    block = block_for(FIXED_STAGES | {"growth.silent": silent}, range(8))
    for _ in range(6):
        block.step()
    small, before = block.loop.setup, dict(block.loop.arrays)
    large, after = block.loop.new_slots.grow(small, before)
    random = np.random.default_rng(0)
    cases = {
        "symbol": random.integers(10, size=(200, 8)),
        "response": random.integers(2, size=(200, 8)),
    }
    old, new = (
        block.backend.engine(r.learning).load(p) for r, p in ((small, before), (large, after))
    )
    assert np.array_equal(old.run(cases)["loss"], new.run(cases)["loss"]) == silent
    assert np.array_equal(old.arrays["state/1"][:, 0], new.arrays["state/1"][:, 0])
    assert new.arrays["state/1"][:, 1].all()  # the new slot is at work, though nothing reads it


def test_the_error_trigger_cannot_see_stage_boundaries(block_for, finish):
    """Boundaries across which the task stays the same move `manual`, and never `error`."""
    trigger = Trigger("error", RULES["error"]())
    assert (trigger.signals, trigger.told) == (["accuracy", "age"], ["past errors"])

    def allocations(rule, lengths):
        stages = [{"epochs": epochs} for epochs in lengths]
        changes = {"curriculum.stages": stages, "growth.rule": rule, "training.max_epochs": 60}
        events = finish(
            block_for(changes | {"model.slots": 3, "growth.max_slots": 5}, range(16))
        ).events
        return set(events.query("event == 'grow'")["epoch"])

    assert allocations("manual", [20, 15]) == {20, 35}
    assert allocations("error", [20, 15]) == set()


def test_the_error_trigger_follows_from_the_learning_curve_alone(block_for, finish):
    changes = {"growth.rule": "error", "training.log_every": 1, "training.max_epochs": 150}
    tables = finish(block_for(SHAPED | changes, range(12)))
    grew = tables.events.query("event == 'grow'")
    assert set(grew["trigger"]) == {"error"}
    assert "after A" in set(grew["stage"])
    for seed, curve in tables.curves.groupby("seed"):
        rule, times = RULES["error"](), [0]
        memory = rule.initial_memory()
        for epoch, accuracy in zip(curve["epoch"], curve["accuracy"], strict=True):
            exact = 1 - round(150 * (1 - accuracy)) / 150
            if rule.grows(memory, np.array(exact), np.array(epoch - times[-1])):
                times.append(epoch)
        assert grew.query(f"seed == {seed}")["epoch"].tolist() == [
            t for t in times[1:3] if t < len(curve)
        ]


def firings(name, accuracies):
    rule, times = RULES[name](), [0]
    memory = rule.initial_memory()
    for epoch, accuracy in enumerate(accuracies, 1):
        if rule.grows(memory, np.array(accuracy), np.array(epoch - times[-1])):
            times.append(epoch)
    return times[1:]


def test_error_fires_once_at_a_sudden_fall_and_plateau_when_errors_persist():
    assert firings("error", [1.0] * 20 + [0.7] * 50) == [21]
    assert firings("error", [1.0] * 20 + [0.95] * 50) == []
    assert firings("error", np.linspace(1, 0.5, 200)) == []
    assert firings("plateau", [0.9] * 110) == [50, 100]
    assert firings("plateau", 1 - 0.5 * 0.98 ** np.arange(200)) == []
    assert firings("plateau", [0.999] * 200) == []


@pytest.mark.parametrize(
    "changes",
    [
        {
            "growth.rule": "error",
            "curriculum.order": "shuffled",
            "analysis.track": ["errors", "slots"],
        },
        {"growth.rule": "yoked", "growth.rate_decay": 0.001, "training.epoch_steps": 131},
        {"growth.rule": "random", "growth.new_slots": 2, "curriculum.order": "mixed"},
    ],
    ids=lambda changes: changes["growth.rule"],
)
def test_results_do_not_depend_on_the_block(block_for, finish, changes):
    changes = SHAPED | changes | {"training.max_epochs": 130, "analysis.every": 40}
    whole = finish(block_for(changes, range(40)))
    assert whole.events.query("event == 'grow'")["epoch"].nunique() > 10
    for seeds, seconds in (([17], 60), (range(3, 20), 0), ([39, 0, 31], 60)):
        part = finish(block_for(changes, seeds), seconds)
        for name in vars(part).keys() - {"learners"}:
            mine, theirs = (getattr(t, name).query(f"seed in {list(seeds)}") for t in (part, whole))
            pd.testing.assert_frame_equal(
                *(t.reset_index(drop=True) for t in (mine, theirs)),
                check_exact=True,
                check_dtype=False,
            )
        for size, population in part.learners.items():
            same = select(whole.learners[size], np.isin(whole.learners[size]["seed"], seeds))
            for key, array in population.items():
                np.testing.assert_array_equal(array, same[key], err_msg=key)


def test_a_yoked_learner_grows_when_its_donor_did(block_for, finish):
    changes = SHAPED | {"training.max_epochs": 120}
    donors = finish(block_for(changes | {"growth.rule": "error"}, range(100, 108)))
    yoked = finish(block_for(changes | {"growth.rule": "yoked", "growth.offset": 100}, range(8)))
    theirs, own = (t.events.query("event == 'grow'") for t in (donors, yoked))
    assert len(own) > 8
    assert (own["seed"] + 100).tolist() == theirs["seed"].tolist()
    assert own["epoch"].tolist() == theirs["epoch"].tolist()
    assert set(yoked.results["told"]) == {"a donor's times"}


def test_random_growth_has_geometric_gaps_and_stops_at_the_cap(block_for, finish):
    changes = {"growth.rule": "random", "growth.mean_gap": 5, "growth.max_slots": 2}
    tables = finish(
        block_for(
            changes | {"model.slots": 1, "training.max_epochs": 90, "analysis.seeds": 0}, range(300)
        )
    )
    first = tables.events.query("event == 'grow'")["epoch"]
    expected = np.diff([*stats.geom(0.2).cdf([0, 1, 2, 4, 7, 11]), 1]) * 300
    observed, _ = np.histogram(first, [1, 2, 3, 5, 8, 12, 99])
    assert stats.chisquare(observed, expected).pvalue > 0.01
    assert set(tables.results["units"]) == {2}
    assert tables.results["hit_cap"].all()
    assert (tables.events["event"] == "capped").sum() == 300


def test_with_no_new_slots_an_allocation_only_holds_the_next_slot_in_turn(block_for, finish):
    changes = FIXED_STAGES | {"model.slots": 3, "training.max_epochs": 14}
    del changes["growth.max_slots"]
    changes |= {"growth.new_slots": 0, "growth.old_slots": "frozen"}
    tables = finish(block_for(changes, [0]))
    assert tables.events.query("event == 'grow'")["units"].tolist() == [3, 3, 3]
    assert tables.learners[3]["growth/held"].tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("restart", "ages"), [("new", [12, 4]), ("all", [4, 4]), ("none", [12, 12])]
)
def test_decay_and_its_restart(block_for, finish, restart, ages):
    changes = {"growth.rate_decay": 0.1, "growth.restart": restart, "growth.old_slots": "untouched"}
    changes |= {"growth.max_slots": 2, "training.max_epochs": 13}
    learners = finish(block_for(FIXED_STAGES | changes, [0])).learners[2]
    np.testing.assert_allclose(learners["fixed/rates"][0, 1::2], 0.9 ** np.array(ages), rtol=1e-6)


def test_growth_on_lanes_agrees_with_torch(block_for, finish):
    changes = FIXED_STAGES | {"curriculum.epochs": 1, "training.epoch_steps": 40}
    changes |= {"training.max_epochs": 8, "training.test_steps": 100, "analysis.steps": 200}
    block = block_for(changes, range(3))
    lanes, batched = finish(block), finish(type(block)(block.trainer, TorchBackend(), range(3)))
    for name, weight in group(lanes.learners[3], "weights").items():
        np.testing.assert_allclose(weight, batched.learners[3][f"weights/{name}"], atol=1e-4)
    np.testing.assert_allclose(lanes.gates["openness"], batched.gates["openness"], atol=1e-3)
