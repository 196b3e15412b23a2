import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import slotlab
from slotlab import FolderError

STUDY = """
seeds = 24
task = { kind = "12ax", fillers = 1 }
model = { kind = "gated-memory", slots = 2 }
training.max_epochs = 260
growth = { max_slots = 3, old_slots = "untouched" }
analysis = { seeds = 8, track = ["errors", "slots"], every = 40 }
contrasts = [
    { name = "Both", condition = "sg", against = "g", relative_to = ["s", "plain"] },
    { condition = "s", against = "plain", measure = "last-stage" },
    { name = "AY", condition = "s", against = "plain", measure = "ay-errors" },
    { condition = "s", against = "plain", measure = "plateau" },
]
[conditions]
plain = {}
s = { curriculum.stages = "shaping" }
g = { growth = { rule = "random", mean_gap = 150 } }
sg = { curriculum.stages = "shaping", growth.rule = "manual" }
stuck.curriculum.stages = [{ name = "<b>long</b>", criterion_epochs = 250 }]
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shaping")
    (folder / "study.toml").write_text(STUDY)
    return slotlab.run(folder / "study.toml", out=folder / "run", local=True, quiet=True)


def table(run, name):
    return pd.read_csv(run.path / f"tables/{name}.csv")


def test_the_page_states_the_interaction_and_draws_every_part(run, opened):
    means = run.results["epochs_to_solved"].fillna(260).groupby(run.results["condition"]).mean()
    row = table(run, "contrasts").iloc[0]
    assert row["ratio"] == pytest.approx(means["sg"] / means["g"] / (means["s"] / means["plain"]))
    page, complaints, _ = opened(run.path / "report.html")
    assert complaints == []
    answer = page.inner_text(".answer")
    interval = f"95% interval {row['ratio_low']:.2f} to {row['ratio_high']:.2f}"
    assert f"Both: the interaction is {row['ratio']:.2f} ({interval})" in answer
    assert "24 never got through their curriculum" in answer
    assert {
        "Allocations against stage boundaries",
        "Slots allocated and slots used",
        "Each slot's role",
        "The course of learning",
        "The slots of sg",
    } < set(page.locator("h3").all_inner_texts())
    assert "24 in <b>long</b>" in page.inner_text("body")
    assert "people, on AX-CPT" in page.inner_text("body")


def test_costs_and_allocations_follow_from_the_results(run):
    results = run.results.query("condition == 'sg'")
    costs = table(run, "costs").set_index("condition").loc["sg"]
    last = (results["epochs_to_solved"] - results["epochs_to_final_stage"]).fillna(260)
    assert costs["last_stage"] == pytest.approx(last.mean())
    growth = table(run, "growth").set_index("condition")
    assert growth["told"].tolist() == ["nothing", "stage boundaries"]
    assert growth.loc["sg", ["allocations", "soon", "hit_cap"]].tolist() == [1, 1, 1]
    by_stage = table(run, "allocations-by-stage").query("condition == 'sg' and allocations > 0")
    assert by_stage["stage"].tolist() == ["after A"]
    used = table(run, "slots-used").query("condition == 'sg' and role != 'unused'")["share"].sum()
    assert used == pytest.approx(results["units_used"].mean())


def test_learners_of_different_sizes_are_asked_for_by_size_or_seed(run):
    results = run.results.query("condition == 'g'")
    with pytest.raises(FolderError, match="Give a seed, or units: 2, 3"):
        run.learners("g")
    for units, rows in results.groupby("units"):
        assert run.learners("g", units=units)["seed"].tolist() == rows["seed"].tolist()
        assert run.learners("g", rows["seed"].iloc[-1])["state/0"].shape == (1, units, 2)


def test_tensorboard_has_slots_over_time_and_a_gate_image(run):
    events = EventAccumulator(str(run.path / "tensorboard/sg")).Reload()
    slots = [point.value for point in events.Scalars("units/median")]
    assert (slots[0], slots[-1], sorted(slots)) == (2, 3, slots)
    assert events.Scalars("stages_passed/median")[-1].value == 6
    assert events.Scalars("course/ay_errors")[0].step == 40
    (image,) = events.Images("gates/median_learner")
    picture = Image.open(io.BytesIO(image.encoded_image_string))
    assert picture.size == (image.width, image.height)
    assert np.asarray(picture.convert("L")).std() > 20
