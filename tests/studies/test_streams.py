import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import slotlab
from slotlab import StudyError
from slotlab.studies.config.reading import read_study
from slotlab.training.curriculum import stream_of

LOGIC = {"task.kind": "logic", "model.kind": "mlp"}


@pytest.fixture(scope="module")
def forgetting(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "forgetting"
    return slotlab.run("forgetting", out=out, seeds=200, local=True, quiet=True)


def test_only_the_last_operator_is_left_unless_they_are_interleaved(forgetting):
    means = forgetting.results.groupby("condition").mean(numeric_only=True)
    assert means.loc[["xor-last", "not-last"], "last_task_agreement"].min() >= 0.95
    assert means.loc["interleaved", "final_accuracy"] >= 0.97
    assert set(means["steps"]) == {16_000}
    assert set(means["weights"]) == {41}
    switches = forgetting.events.query("condition == 'not-last' and seed == 0 and event == 'stage'")
    assert dict(zip(switches["stage"], switches["epoch"], strict=True)) == {
        "AND": 0,
        "OR": 40,
        "XOR": 80,
        "NOT": 120,
    }
    assert set(forgetting.results.query("condition != 'interleaved'")["status"]) == {"unsolved"}


def test_the_report_draws_the_switches_the_matrix_and_the_truth_table(forgetting, opened):
    page, complaints, requests = opened(forgetting.path / "report.html")
    assert (complaints, len(requests)) == ([], 1)
    agreement = forgetting.results.query("condition == 'xor-last'")["last_task_agreement"].mean()
    assert f"last task's rule was {agreement:.1%}" in page.locator(".answer").inner_text()
    for title, text in {
        "Errors while learning": "XOR",
        "Each task's accuracy over time": "NOT",
        "The task-by-task score matrix": "after XOR",
        "The final truth table": "1.00*",
    }.items():
        assert text in page.locator("figure", has_text=title).locator("svg").text_content()
    assert {"Is told", "Stored cases"} < set(page.locator("th").all_inner_texts())


def test_tensorboard_has_each_tasks_accuracy(forgetting):
    events = EventAccumulator(str(forgetting.path / "tensorboard/xor-last")).Reload()
    scores = forgetting.scores.query("condition == 'xor-last' and seed < 64 and task == 'AND'")
    curve = {point.step: point.value for point in events.Scalars("task/AND")}
    expected = scores.groupby("position")["score"].mean()[1:].tolist()
    assert [curve[epoch] for epoch in (40, 80, 120, 160)] == pytest.approx(expected)
    assert events.Scalars("result/forgetting")[0].value > 0.4


def test_the_folders_study_runs_again(forgetting):
    again = read_study(forgetting.path / "study.toml")
    assert again.fingerprint == forgetting.manifest["fingerprint"]


def test_the_strengths_come_from_an_equal_search_on_other_seeds():
    tuning, final = read_study("remedies-tuning"), read_study("remedies")
    assert tuning.seeds.start >= final.seeds.stop
    for condition in final.conditions:
        if "strength" in condition.remedy or condition.growth.get("old_slots") == "slowed":
            tried = [c for c in tuning.conditions if c.name.rpartition(", ")[0] == condition.name]
            assert len(tried) == 9
            assert condition.tables in [c.tables for c in tried]


@pytest.mark.parametrize(
    ("block", "epoch"), [(4000, 100), (250, 50), ([30, 20, 10, 10], 10), (101, 1)]
)
def test_an_epoch_suits_any_length_of_block(study_file, block, epoch):
    training = read_study(study_file(), LOGIC | {"task.block": block}).conditions[0].training
    total = sum(block) if isinstance(block, list) else 4 * block
    assert (training["epoch_steps"], training["max_epochs"] * epoch) == (epoch, total)


def test_a_condition_may_have_a_grid_of_its_own(study_file):
    after = """
        [grid]
        "training.window" = [5, 6]
        [conditions]
        plain = {}
        wide.grid."model.cells" = [3, 4]
    """
    names = [c.name for c in read_study(study_file(after=after)).conditions]
    assert names[1:4] == ["plain, window=6", "wide, cells=3, window=5", "wide, cells=3, window=6"]
    with pytest.raises(StudyError, match="different grids"):
        read_study(study_file('contrasts = [{condition = "wide", against = "plain"}]', after))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (LOGIC | {"task.operators": ["AND", "XRO"]}, "unknown operator 'XRO'"),
        (LOGIC | {"task.operators": ["01101"]}, "truth table '01101' has 5 entries"),
        (LOGIC | {"training.max_epochs": 100}, "blocks take 160 epochs"),
        (LOGIC | {"training.epoch_steps": 150}, "not a whole number of epochs"),
        (LOGIC | {"curriculum.stages": [{"epochs": 2}]}, "blocks are stages already"),
        (
            LOGIC
            | {
                "task.order": "interleaved",
                "curriculum.stages": [{"task": {"cue": "scalar", "codes": [1, 2, 3, 4]}}],
            },
            "look different to the model",
        ),
        (LOGIC | {"remedy.kind": "ewk"}, "The nearest is 'ewc'"),
        (LOGIC | {"remedy.strength": 2}, "remedy.kind is missing"),
        (LOGIC | {"remedy.kind": "ewc", "remedy.buffer": 2}, "belongs to rehearsal"),
        (LOGIC | {"remedy.kind": "rehearsal", "remedy.buffer": 10**7}, "the limit is 1,000,000"),
        (LOGIC | {"remedy.kind": "fresh", "task.repeats": 9}, "36 columns"),
        (LOGIC | {"growth.rule": "manual"}, "cannot grow"),
        ({"remedy.kind": "si"}, "never happens here"),
        (
            {"remedy.kind": "rehearsal", "task.kind": "running-parity", "task.max_length": 0},
            "starts afresh",
        ),
        (
            {
                "contrasts": [{"condition": "a", "against": "b", "measure": "forgetting"}],
                "conditions": {"a": {}, "b": {}},
            },
            "has no stages",
        ),
    ],
)
def test_a_mistake_is_refused_before_training(study_file, changes, message):
    with pytest.raises(StudyError, match=message):
        read_study(study_file(), changes)


def test_the_task_command_shows_the_stream_that_is_trained(block_for):
    block = block_for(LOGIC, [7])
    machine = block.trainer.machine
    drawn = block.sampler.draw(stream_of(block.loop.arrays), 12).symbol
    lines = machine.preview(7).splitlines()
    assert lines[0].split()[1:] == [machine.symbols[k] for k in drawn[:, 0]]
    assert [line.split()[1].partition(":")[0] for line in lines[::3]] == ["AND", "OR", "NOT", "XOR"]
