from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import slotlab
from slotlab import StudyError
from slotlab.studies.config.reading import read_study
from slotlab.tasks.sampler import Purpose, Stream, hashed, normals, stage_occasion
from slotlab.training.backends import choose_backend
from slotlab.training.block import Block
from slotlab.training.curriculum import stream_of
from slotlab.training.evaluation.references import references

SUITES = {"suites.long.lengths": [2, 9], "suites.long.steps": 300, "analysis.seeds": 0}


def test_a_suite_marks_the_weights_of_each_moment_as_plain_torch_does(block_for, finish):
    block = block_for(SUITES | {"training.after_solved": 7}, range(3))
    done = finish(block)
    assert (done.results["epochs"] == done.results["epochs_to_solved"] + 7).all()
    for moment in ("criterion", "solved", "end"):
        rows = done.suites.query(f"moment == '{moment}' and seed == 1")
        epoch = done.results["epochs" if moment == "end" else f"epochs_to_{moment}"][1]
        assert set(rows["epoch"]) == {epoch}
        then = finish(block_for({"training.max_epochs": epoch, "training.after_solved": 7}, [1]))
        module = block.trainer.learner.module(then.learners[4], 0)
        for part, errors in zip(block.trainer.tests.suites[0].parts, rows["errors"], strict=True):
            stream = Stream.start(np.array([1]), Purpose.SUITE, stage_occasion("long"))
            sample, state, wrong = part.sampler.draw(stream, 300), module.initial_state(), 0
            for symbol, response in zip(sample.symbol[:, 0], sample.response[:, 0], strict=True):
                state, logits = module(state, torch.eye(8)[int(symbol)])
                wrong += int(logits.argmax() != response)
            assert wrong == errors


def test_tests_and_noise_do_not_depend_on_the_block_and_tests_change_no_training(block_for, finish):
    noise = {"training.state_noise": 0.05, "training.input_noise": 0.05, "training.max_epochs": 40}
    tests = SUITES | {"suites.noisy.noise": [0.3], "relearning.back.task.swap": ["1 2"]}
    together, alone = (finish(block_for(noise | tests, seeds)) for seeds in (range(19), [17]))
    for name in ("suites", "relearning", "results"):
        own = getattr(together, name).query("seed == 17").reset_index(drop=True)
        pd.testing.assert_frame_equal(own, getattr(alone, name))
    plain = finish(block_for(noise, [17])).learners[4]
    for key, array in plain.items():
        np.testing.assert_array_equal(alone.learners[4][key], array)


def test_noise_is_normal_and_enters_training_as_in_plain_torch(block_for):
    assert stats.kstest(normals(hashed(np.arange(9), 0, 0), 5000).ravel(), "norm").pvalue > 0.01
    changes = {"training.state_noise": 0.05, "training.input_noise": 0.05}
    block = block_for(changes, [0])
    trainer, arrays = block.trainer, block.loop.arrays
    module, cases = (
        trainer.learner.module(arrays, 0),
        trainer.cases(arrays, block.sampler.draw(stream_of(block.loop.arrays), 30)),
    )
    losses, state = block.loop.epochs.cohort.train(cases)["loss"], module.initial_state()
    for step in range(30):
        case = {
            key: torch.tensor(array[step, ..., 0] * 1.0).float() for key, array in cases.items()
        }
        state = [part + 0.05 * case[f"noise/state/{k}"] for k, part in enumerate(state)]
        state, logits = module(
            state, torch.eye(8)[int(case["symbol"])] + 0.05 * case["noise/input"]
        )
        loss = torch.nn.functional.cross_entropy(logits, case["response"].long())
        assert losses[step, 0] == pytest.approx(loss.item(), rel=1e-4)


WITHHOLDING = {
    "withhold.patterns": ["1*CZ", "AXAX"],
    "curriculum.stages": [{"name": "short", "epochs": 4, "task": {"max_pairs": 2}}],
    "remedy.kind": "rehearsal",
    "training.max_epochs": 9,
    "analysis.seeds": 0,
}


def test_the_audit_reads_every_stage_and_the_buffer_and_would_see_a_leak(block_for, finish):
    block = block_for(WITHHOLDING, range(4))
    totals = finish(block).audit.groupby("source")[["steps", "sightings"]].sum()
    steps = {"final": 4 * 5 * 150, "rehearsal buffer": 4 * 9 * 150, "short": 4 * 4 * 150}
    assert totals["steps"].to_dict() == steps
    assert not totals["sightings"].any()
    leaky = block_for(WITHHOLDING | {"withhold.patterns": []}, range(4))
    trainer = replace(
        leaky.trainer, tests=replace(leaky.trainer.tests, watcher=block.trainer.tests.watcher)
    )
    assert finish(Block(trainer, leaky.backend, range(4))).audit["sightings"].all()


@pytest.mark.parametrize("withhold", [{"strings": 30}, {"patterns": ["AXAX", "2*CZ"]}])
def test_a_lookup_table_memorises_and_the_true_rule_does_not(study_file, withhold):
    changes = {"withhold": withhold, "suites.w.withheld": True}
    trainer = read_study(study_file(), changes).conditions[0].trainer()
    rows = pd.concat(map(pd.DataFrame, references(trainer.machine, trainer.tests.suites)))
    means = rows.groupby(["reference", "part"])["accuracy"].mean()
    assert means["lookup table", "withheld"] == pytest.approx(0.5)
    assert means["lookup table", "seen"] > (0.999 if "strings" in withhold else 0.9)
    assert means["majority"].tolist() == pytest.approx([0.5, 0.5])
    assert means["4-gram", "seen"] > 0.6

    def rule(part, samples):
        sample = next(samples)
        whole = trainer.tests.whole
        yield sample, whole.response[whole.walk(sample.symbol)] != sample.response

    for part in trainer.tests.suites[0].marked(np.arange(3), rule):
        assert part["accuracy"].tolist() == [1, 1, 1]


def test_relearning_starts_from_the_trained_net_and_the_fresh_one_from_birth(block_for, finish):
    changes = {"relearning.same.task.variant": "quarter", "relearning.back.task.swap": ["1 2"]}
    table = finish(block_for(changes | {"analysis.seeds": 0}, range(16))).relearning
    medians = table.groupby(["test", "start"])["epochs"].median()
    assert medians["same", "trained"] < 20 < medians["back", "trained"]
    assert medians["same", "fresh"] > 80 < medians["back", "fresh"]


def test_a_grown_net_and_a_cascade_relearn(study_file, finish):
    reversal = {"relearning.back.task.swap_responses": ["0 1"], "task.kind": "parity"}
    grown = {"model.slots": 1, "growth": {"rule": "random", "mean_gap": 4, "max_slots": 2}}
    for changes in ({"model.kind": "cascade"}, grown | {"training.max_epochs": 4}):
        trainer = read_study(study_file(), reversal | changes).conditions[0].trainer()
        done = finish(Block(trainer, choose_backend(trainer), range(6)))
        units = done.relearning.pivot(index="seed", columns="start", values="units")
        assert (units["trained"] >= done.results["units"]).all()
        assert units.notna().all(axis=None)


def test_a_cascade_relearns_a_task_that_has_more_cases(study_file, finish):
    changes = {"model.kind": "cascade", "task": {"kind": "logic", "operators": ["AND", "XOR"]}}
    changes["relearning.a"] = {"task": {"swap_responses": ["0 1"]}, "shown_before": True}
    trainer = read_study(study_file(), changes).conditions[0].trainer()
    done = finish(Block(trainer, choose_backend(trainer), range(3)))
    assert set(done.relearning["status"]) == {"solved"}


SHAPED = {"task.fillers": 2, "curriculum.stages": "shaping", "relearning.r.task.swap": ["1 2"]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (SHAPED, "stage 'after A' has already shown this rule: it teaches R at the end of 2AP"),
        ({"relearning.r.task.swap": ["1 Q"]}, "Its symbols are 1 2 A"),
        ({"relearning.r.task.swap": ["1 2 A"]}, "each swap names two symbols"),
        ({"relearning.r.shown_before": True}, "the task is unchanged"),
        ({"suites.s.length": [3]}, "in suites.s, unknown key 'length'. The nearest is 'lengths'"),
        ({"suites.lengths": [3]}, r"should be a table, headed \[suites.NAME\]"),
        ({"suites.s.lengths": [3], "task.kind": "serial-recall"}, "has no loop"),
        ({"suites.s.withheld": True}, r"needs a \[withhold\] table"),
        ({"suites.s.task.fillers": 1}, "must share the model's inputs"),
        ({"withhold.patterns": ["AA"]}, "never shows 'AA'"),
        ({"withhold.patterns": ["1", "2"]}, "nothing would be left"),
        ({"withhold.strings": 18, "task.max_pairs": 1}, "none to withhold"),
        ({"withhold.patterns": ["X1"], "remedy.kind": "rehearsal"}, "one stored case into"),
        ({"verify.beam": 0}, "verify.beam is 0"),
    ],
)
def test_what_cannot_be_tested_is_refused(study_file, changes, message):
    with pytest.raises(StudyError, match=message):
        read_study(study_file(), changes)


def test_a_study_may_mean_to_show_the_rule_and_a_condition_may_change_one_setting(study_file):
    path = study_file(after="[conditions.a]\nrelearning.r.shown_before = true")
    (condition,) = read_study(path, SHAPED).conditions
    assert condition.relearning["r"]["task"]["swap"] == ["1 2"]


@pytest.mark.slow
def test_the_report_and_tensorboard_have_each_suite(study_file, opened):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    tests = """
        [suites]
        long = { lengths = [4, 16], steps = 500 }
        held = { withheld = true }
        [relearning.reversal]
        task.swap = ["1 2"]
        [verify]
        pump = 100
        [conditions]
        few.withhold.strings = 8
        many.withhold.strings = 500
        [[contrasts]]
        condition = "few"
        against = "many"
        measure = "suite/held/solved"
    """
    run = slotlab.run(study_file("seeds = 8\nanalysis.seeds = 0", tests), local=True, quiet=True)
    memorised = run.results.groupby("condition")["suite/held/memorised"].sum()
    assert memorised["few"] >= 6
    assert memorised["many"] == 0
    page, complaints, _ = opened(run.path / "report.html")
    text = page.inner_text("body")
    assert not complaints
    assert f"{memorised.sum():.0f} of 16 learners memorised" in text
    for expected in ("Reference: lookup table", "Reference: 4-gram", "Audit of", "no proof"):
        assert expected in text
    for name in ("suite-long", "suite-held", "refutations", "relearning-reversal"):
        assert (run.path / f"figures/{name}.pdf").exists()
    board = EventAccumulator(str(run.path / "tensorboard/few")).Reload()
    few = run.results.query("condition == 'few'")
    for tag in ("suite/long", "suite/long/criterion", "suite/held", "relearning/reversal"):
        assert board.Scalars(tag)[0].value == pytest.approx(few[tag].mean())
    assert read_study(run.path / "study.toml").fingerprint == run.manifest["fingerprint"]
