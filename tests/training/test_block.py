from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from slotlab.engine.backends import TorchBackend
from slotlab.studies.config.reading import read_study
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of
from slotlab.training.backends import choose_backend
from slotlab.training.block import Block
from slotlab.training.loop import is_logged


@pytest.fixture(scope="module")
def setup():
    trainer = (
        read_study("12ax", {"analysis.seeds": 3, "tuned": {}, "search": {}}).conditions[0].trainer()
    )
    return trainer, choose_backend(trainer)


def start(setup, seeds, **changes):
    trainer, backend = setup
    return Block(
        replace(trainer, training=trainer.training.model_copy(update=changes)), backend, seeds
    )


def finish(block, seconds=60):
    """The block's tables as frames, and its population."""
    news = []
    while not block.done:
        news.append(block.advance(seconds))
    names = dict.fromkeys(name for n in news for name in n.tables)
    frames = {
        k: pd.concat([pd.DataFrame(n.tables[k]) for n in news if k in n.tables]) for k in names
    }
    return frames, news[-1].learners[4]


def assert_same_learners(part, whole):
    seeds = part[1]["seed"]
    for name, frame in part[0].items():
        mine, theirs = (
            f[f["seed"].isin(seeds)].sort_values("seed", kind="stable").reset_index(drop=True)
            for f in (frame, whole[0][name])
        )
        pd.testing.assert_frame_equal(mine, theirs, check_exact=True, check_dtype=False)
    for key, array in part[1].items():
        np.testing.assert_array_equal(array, whole[1][key][seeds], err_msg=key)


@pytest.mark.parametrize("epoch_steps", [150, 131])
def test_a_seeds_bits_do_not_depend_on_its_block_or_on_pauses(setup, epoch_steps):
    settings = {"max_epochs": 160, "epoch_steps": epoch_steps}
    whole = finish(start(setup, range(50), **settings))
    assert set(whole[0]["results"]["status"]) == {"solved", "unsolved"}
    for seeds, seconds in (([17], 60), (range(3, 20), 0), ([49, 0, 31], 60)):
        assert_same_learners(finish(start(setup, seeds, **settings), seconds), whole)


def test_a_seed_that_goes_to_nan_is_diverged_and_disturbs_no_other(setup):
    block = start(setup, range(20), max_epochs=150)
    block.advance(0)
    block.loop.arrays["weights/gates.bias"][3, 0] = np.nan  # behind a sigmoid
    frames, population = finish(block)
    results = frames["results"].set_index("seed")
    assert results.loc[3, ["status", "epochs", "test_accuracy"]].tolist() == ["diverged", 2, 0]
    assert frames["events"].query("seed == 3")["event"].tolist() == ["diverged"]
    others = [seed for seed in range(20) if seed != 3]
    undisturbed, expected = finish(start(setup, others, max_epochs=150))
    assert results.drop(3)["epochs"].tolist() == undisturbed["results"]["epochs"].tolist()
    for key, array in expected.items():
        np.testing.assert_array_equal(population[key][others], array)


def test_weights_that_overflow_in_the_very_last_update_count_as_diverged(setup):
    frames, _ = finish(start(setup, [0], max_epochs=1, epoch_steps=30, learning_rate=1e39))
    assert frames["results"]["status"].tolist() == ["diverged"]


def test_criterion_and_probes_follow_from_the_curves(setup):
    frames, _ = finish(start(setup, range(12), log_every=1, criterion_epochs=3, probe_every=7))
    for result in frames["results"].itertuples():
        accuracy = frames["curves"].query(f"seed == {result.seed}").set_index("epoch")["accuracy"]
        meeting = accuracy.index[accuracy.rolling(3).min() == 1]
        probes = [meeting[0]]
        for epoch in meeting:
            probes += [epoch] * int(epoch - probes[-1] >= 7)
        assert result.epochs_to_criterion == meeting[0]
        assert (result.epochs_to_solved, result.probes) == (probes[-1], len(probes))
        assert (result.epochs, result.steps) == (probes[-1], 150 * probes[-1])


def errors_in_plain_torch(module, machine, seed, purpose, occasion, steps):
    sample = sampler_of(machine).draw(Stream.start(np.array([seed]), purpose, occasion), steps)
    state, errors = module.initial_state(), 0
    with torch.no_grad():
        for symbol, response in zip(sample.symbol[:, 0], sample.response[:, 0], strict=True):
            state, logits = module(state, torch.eye(8)[int(symbol)])
            errors += logits.argmax().item() != response
    return errors


def test_solved_and_test_scores_replay_in_plain_torch(setup):
    trainer, _ = setup
    frames, population = finish(start(setup, range(6), max_epochs=125, test_steps=1500))
    assert set(frames["results"]["status"]) == {"solved", "unsolved"}
    for row in frames["results"].itertuples():
        module, seed = trainer.learner.module(population, row.seed), row.seed
        errors = errors_in_plain_torch(module, trainer.machine, seed, Purpose.TEST, 0, 1500)
        assert row.test_accuracy == pytest.approx(1 - errors / 1500)
        by_type = frames["errors"].query(f"seed == {seed}").set_index("trial_type")
        assert (by_type["trials"].sum(), by_type["errors"].sum()) == (1500, errors)
        assert row.majority_accuracy == pytest.approx(1 - by_type["trials"]["target"] / 1500)
        if row.status == "solved":
            probe = trainer.machine.for_probe()
            assert not errors_in_plain_torch(module, probe, seed, Purpose.PROBE, row.epochs, 2000)


def test_stopping_decides_nothing_but_stopping(setup):
    stopped, kept, probed = (
        finish(start(setup, range(16), max_epochs=300, **changes))[0]
        for changes in (
            {},
            {"stop_when_solved": False},
            {"stop_when_solved": False, "probe_after_solved": True},
        )
    )
    times = ["epochs_to_criterion", "epochs_to_solved", "status"]
    pd.testing.assert_frame_equal(stopped["results"][times], kept["results"][times])
    pd.testing.assert_frame_equal(stopped["results"][times], probed["results"][times])
    assert (kept["results"]["epochs"] == 300).all()
    assert kept["results"]["probes"].tolist() == stopped["results"]["probes"].tolist()
    assert probed["results"]["probes"].sum() > kept["results"]["probes"].sum()
    assert "relapse" in set(probed["events"]["event"]) - set(kept["events"]["event"])


def test_probing_regardless_of_the_criterion(setup):
    frames, _ = finish(start(setup, [0], max_epochs=25, probe_when="always"))
    assert frames["results"]["probes"].tolist() == [3]


def test_a_point_of_the_curve_is_the_mean_since_the_last(setup):
    fine, coarse = (
        finish(start(setup, [4], max_epochs=25, log_every=n))[0]["curves"] for n in (1, 10)
    )
    assert coarse["epoch"].tolist() == [10, 20, 25]
    expected = fine.groupby((fine["epoch"].to_numpy() - 1) // 10)[["loss", "accuracy"]].mean()
    np.testing.assert_allclose(coarse[["loss", "accuracy"]], expected, rtol=1e-6)


def test_default_logging_thins_out():
    logged = np.array([epoch for epoch in range(1, 100_001) if is_logged(epoch, 0)])
    assert logged[:25].tolist() == list(range(1, 26))
    assert len(logged) < 200
    assert (np.diff(logged[25:]) <= 0.1 * logged[25:-1]).all()


@pytest.mark.slow
def test_the_back_ends_agree_statistically(setup):
    settings = {"max_epochs": 90, "test_steps": 500, "probe_steps": 10}
    lanes, batched = (
        finish(start((setup[0], backend), range(128), **settings))[0]["results"]
        for backend in (setup[1], TorchBackend())
    )
    assert (set(lanes["engine"]), set(batched["engine"])) == ({"lanes"}, {"torch"})
    assert lanes["test_loss"].median() < 0.15  # well past the plateau at 0.22
    assert stats.ks_2samp(lanes["test_loss"], batched["test_loss"]).pvalue > 0.05
