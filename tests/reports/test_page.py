import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest

import slotlab
from slotlab import FolderError
from slotlab.reports import statistics, wording
from slotlab.reports.contrasts import contrasts_of
from slotlab.reports.findings import Findings
from slotlab.reports.page import report_folder, write_report
from slotlab.reports.sections.differences import differences
from slotlab.reports.tables.latex import latex
from slotlab.reports.tables.table import percent


def test_the_report_works_alone_and_offline(small_run, opened, tmp_path):
    path = tmp_path / "report.html"
    shutil.copy(small_run.path / "report.html", path)
    page, complaints, requests = opened(path)
    assert (complaints, requests) == ([], [path.as_uri()])
    assert page.locator("h1").inner_text() == small_run.study["question"]
    solved = (small_run.results["status"] == "solved").sum()
    assert f"{solved} of 96 learners solved it within 140 epochs" in page.inner_text(".answer")
    assert page.locator(".chart svg").count() == 11
    assert "gated-memory" in page.locator(".chart .role-legend").first.text_content()
    assert "training.learning_rate = 0.01" in page.inner_text(".settings")


def test_figures_and_tables_are_files_too(small_run):
    figures = list((small_run.path / "figures").glob("*.svg"))
    assert len(figures) == 11
    for svg in figures:
        assert ElementTree.parse(svg).getroot().tag.endswith("svg")
        assert svg.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    table = pd.read_csv(small_run.path / "tables/conditions.csv", index_col="condition")
    capped = (
        small_run.results["epochs_to_solved"].fillna(140).groupby(small_run.results["condition"])
    )
    assert table["restricted_mean_to_solved"].to_dict() == pytest.approx(capped.mean().to_dict())


def findings_with(run, **epochs):
    """The run's findings, had each condition taken these times."""
    run = slotlab.load(run.path)
    for name, times in epochs.items():
        rows = run.results["condition"] == name.replace("_", "-")
        run.results.loc[rows, "epochs_to_solved"] = pd.array(times, "Int64")
    return Findings([run])


def test_the_answer_follows_the_data(small_run):
    usual = [*range(40, 64)]
    findings = findings_with(
        small_run,
        gated_memory=usual,
        lstm=[None] * 24,
        gru=[t - 26 for t in usual[::-1]],
        srn=usual[::-1],
    )
    lead, details, _ = wording.answer(findings)
    assert lead == (
        "gated-memory solved the task sooner than lstm, and later than gru, but did not clearly "
        "differ from srn. 72 of 96 learners solved it within 140 epochs."
    )
    assert "lstm needed at least 2.7 times as many epochs" in details
    assert "gru needed 50% fewer epochs" in details
    assert "srn and gated-memory did not clearly differ" in details


def test_a_near_miss_is_not_rounded_to_all():
    shown = list(map(percent, [1, 0.99996, 0.5, 0.0002, 0]))
    assert shown == ["100%", "99.996%", "50.0%", "0.02%", "0%"]


@pytest.mark.slow
def test_users_text_stays_text_and_nothing_learnt_is_still_a_report(study_file, opened, tmp_path):
    names = ["=1+1", "../up", "../UP", '</script><img src=x onerror="alert(1)">[/b]', "it's \\ é"]
    path = study_file(
        "seeds = 1\nquestion = '<b>Bold?</b>'",
        "[training]\nmax_epochs = 1\n"
        + "".join(f"[conditions.{name!r}]\n" for name in names[:4])
        + '[conditions."it\'s \\\\ é"]\ntraining.learning_rate = 1e39\ntraining.epoch_steps = 90',
    )
    run = slotlab.run(path, out="out", local=True)
    assert run.results["condition"].tolist() == names
    assert run.results["status"].tolist() == ["unsolved"] * 4 + ["diverged"]
    assert {entry.name for entry in tmp_path.iterdir()} == {"out", "study.toml"}
    assert len(list(run.path.glob("tensorboard/*"))) == 5
    assert pd.read_csv(run.path / "tables/conditions.csv")["condition"][0] == "'=1+1"

    page, complaints, _ = opened(run.path / "report.html")
    assert complaints == []
    assert page.inner_text("h1") == "<b>Bold?</b>"
    assert page.locator("table").first.locator("td:first-child").all_inner_texts() == names
    assert "No learner solved the task within 90 steps" in page.inner_text(".answer")
    assert "1 diverged" in page.inner_text(".answer")


def test_several_folders_are_compared_and_a_partial_one_says_so(small_run, tmp_path):
    other = shutil.copytree(small_run.path, tmp_path / "other")
    small_run.results.query("condition == 'gru' and seed < 9").to_parquet(other / "results.parquet")
    findings = Findings([small_run, slotlab.load(other)])
    assert findings.conditions[2:4] == ["small: gru", "other: gru"]
    contrast = contrasts_of(findings).set_index("condition").loc["other: gru"]
    assert (contrast["against"], contrast["paired_seeds"]) == ("small: gru", 9)
    page = write_report(findings, tmp_path / "both").read_text()
    assert "Only 105 of the 192 learners" in page

    folders = [small_run.path, other]
    assert report_folder(folders, tmp_path / "both") == tmp_path / "both"
    with pytest.raises(FolderError, match="holds other data"):
        report_folder(folders, other)


def test_runs_are_lined_up_with_their_differences_and_their_shared_seeds(small_run, tmp_path):
    other = shutil.copytree(small_run.path, tmp_path / "50% & more_")
    study = (other / "study.toml").read_text().replace("seeds = 24", "seeds = 20")
    (other / "study.toml").write_text(study.replace("hidden = 7", "hidden = 70"))
    small_run.results.query("seed < 20").to_parquet(other / "results.parquet")
    findings = Findings([small_run, slotlab.load(other)])
    assert contrasts_of(findings)["against"].tolist() == [f"small: {k}" for k in small_run.settings]
    assert contrasts_of(findings)["paired_seeds"].tolist() == [20] * 4
    a, b = (findings.times(name, "solved") for name in findings.namesakes[2])
    unpaired = pd.concat([pd.DataFrame({"b": b}), pd.DataFrame({"a": a})]).to_numpy().T
    apart = statistics.time_effect(unpaired, findings.cap).difference
    paired = contrasts_of(findings).iloc[2]
    assert paired["difference"] == pytest.approx(apart.value)
    assert paired["difference_high"] - paired["difference_low"] < (apart.high - apart.low) / 2

    (table,) = differences(findings)
    assert table.data.to_numpy().tolist() == [
        ["model.hidden", "gru", "7", "70"],
        ["seeds", "all", "0 to 23", "0 to 19"],
    ]
    text = latex(table, "Runs")
    assert r"50\% \&" in text
    assert r"model.hidden & gru & 7 & 70 \\" in text


@pytest.mark.slow
def test_many_conditions_are_drawn_in_groups_that_colour_can_tell_apart(study_file):
    grid = {"grid.training.learning_rate": [k / 100 for k in range(9)], "training.max_epochs": 3}
    run = slotlab.run(study_file("seeds = 2"), set=grid, local=True, quiet=True)
    groups = [
        pd.read_csv(path)["condition"].unique()
        for path in sorted(run.path.glob("tables/survival*"))
    ]
    assert [len(group) for group in groups] == [4, 5]
    assert [name for group in groups for name in group] == list(run.settings)
