import re
import runpy
import shlex
from pathlib import Path

import pytest

import slotlab
from slotlab.checking import checked_lines
from slotlab.cli import app
from slotlab.studies.config.reading import read_study

DOCS = Path(__file__).parents[2] / "docs"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_example_study(write):
    study = read_study(write("capacity.toml", example("studies.md", "toml")))
    assert (len(study.conditions), len(study.contrasts)) == (6, 3)
    assert study.contrasts[0].condition == "fast, slots=2"


def test_the_example_model_learns_on_lanes(write):
    write("my_cell.py", example("models.md", "python"))
    path = write("mine.toml", example("models.md", "toml"))
    results = slotlab.run(path, seeds=8, local=True, quiet=True).results
    assert results[["engine", "units", "status"]].mode().iloc[0].tolist() == ["lanes", 12, "solved"]


def test_the_example_curriculum(write):
    curriculum = (
        read_study(write("c.toml", example("curricula.md", "toml")))
        .conditions[0]
        .trainer()
        .curriculum
    )
    found = [(stage.name, stage.epochs, stage.accuracy) for stage in curriculum.stages[:-1]]
    assert found == [("short loops", 2, 0.95), ("longer loops", 20, 0)]


def test_the_example_model_grows_by_the_example_rule_and_runs_again_from_its_folder(write):
    cell, axes = re.findall("```python\n(.*?)```", (DOCS / "models.md").read_text(), re.DOTALL)
    write("my_cell.py", cell.replace("hidden", "slots") + "\n" + axes)
    write("my_rule.py", example("growth.md", "python"))
    changes = {"model.kind": "my_cell.py:Cell", "model.slots": 2, "training.max_epochs": 90}
    changes |= {"growth.rule": "my_rule.py:Stalled", "growth.patience": 5, "growth.max_slots": 3}
    path = write("mine.toml", example("growth.md", "toml"))
    run = slotlab.run(path, seeds=4, set=changes, local=True, quiet=True)
    assert (
        run.results[["engine", "units", "told"]].to_numpy().tolist()
        == [["lanes", 3, "past errors"]] * 4
    )
    assert run.events.query("event == 'grow'")["trigger"].tolist() == ["Stalled"] * 4
    assert len(run.slots) == 12
    again = read_study(run.path / "study.toml").conditions[0]
    assert again.code["growth.rule"].path == run.path / "code/my_rule.py"


def test_the_example_stream_and_remedy(write):
    (stream,) = read_study(write("s.toml", example("logic.md", "toml"))).conditions
    assert stream.stages().names.tolist() == [
        "AND",
        "XOR",
        "MINE",
        "AND (2)",
        "XOR (2)",
        "MINE (2)",
    ]
    kinds = [
        c.remedy.get("kind")
        for c in read_study(write("r.toml", example("remedies.md", "toml"))).conditions
    ]
    assert kinds == [None, "rehearsal", "ewc", "ewc", "ewc"]


def test_the_example_cascade(write):
    assert (
        read_study(write("c.toml", example("cascades.md", "toml"))).conditions[0].trainer().phases
    )


def test_the_example_suites(write):
    (condition,) = read_study(write("g.toml", example("generalisation.md", "toml"))).conditions
    assert [len(suite.parts) for suite in condition.trainer().tests.suites] == [4, 1, 2, 2]


def test_the_reference_is_that_of_the_schema():
    lines = runpy.run_path(str(DOCS / "make_reference.py"))["reference"]()
    assert (DOCS / "reference.md").read_text() == "\n".join(lines) + "\n", "run `make reference`"


def test_the_glossary_lists_the_declared_columns():
    written = runpy.run_path(str(DOCS / "make_reference.py"))["glossary"]()
    assert (DOCS / "glossary.md").read_text() == written, "run `make reference`"


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}

    for page in (*DOCS.glob("*.md"), DOCS.parent / "README.md"):
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target), (page.name, file, anchor)


def follow(page, write):
    """Saves each file that the page names, and runs its commands and its code, with few seeds."""
    blocks = re.findall(r"(?:as `(\S+)`[^`]*)?```(\w+)\n(.*?)```", page.read_text(), re.DOTALL)
    for file, language, text in blocks:
        if file:
            write(file, text)
        elif language == "python":
            exec(text, {})
        else:
            for program, *words in (shlex.split(line, comments=True) for line in text.splitlines()):
                if program == "slotlab":
                    words += ["--seeds=4", "--local"] if words[0] == "run" else []
                    app(words, standalone_mode=False)
                else:
                    assert f"\n{words[0]}:" in (DOCS.parent / "Makefile").read_text()
    return [text for file, _, text in blocks if file]


@pytest.fixture
def signals(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)


@pytest.mark.slow
def test_the_tutorial(write, capsys, signals):
    files = follow(DOCS / "tutorial.md", write)
    assert len(files) == 3
    assert sum(len(text.splitlines()) for text in files) < 60
    assert capsys.readouterr().out.endswith("\nmatch\n")
    assert set(slotlab.load("runs/n-back").results["status"]) == {"solved"}
    assert "task.n,all,2,3" in Path("runs/both/tables/differences.csv").read_text()


@pytest.mark.slow
def test_the_readme(write, capsys, signals, monkeypatch):
    served = []
    monkeypatch.setattr("slotlab.serve_board.serve_board", lambda *given: served.append(given[0]))
    slotlab.run("12ax", seeds=2, set={"training.max_epochs": 20}, local=True, quiet=True)
    follow(DOCS.parent / "README.md", write)
    assert served[0].is_dir()
    assert "LLRLLLLR" in capsys.readouterr().out
    assert len(slotlab.load("runs/12ax").verdicts) == 16
    assert set(slotlab.load("runs/mine").results["units"]) == {8}


def test_the_examples_of_own_code(write):
    machine, study = re.findall("```toml\n(.*?)```", (DOCS / "your-own.md").read_text(), re.DOTALL)
    write("one-back.toml", machine), write("lion.py", example("your-own.md", "python"))
    text = "\n".join(checked_lines("lion.py", {"task.kind": "one-back.toml"}))
    assert "lanes and torch agree" in text
    small = {"task.recorded_steps": 1000}
    assert read_study(write("gym.toml", study), small).conditions[0].trainer().task.outputs == 3


def test_the_example_search(write):
    spaces = read_study(write("s.toml", example("search.md", "toml"))).search.spaces
    assert [len(space.ranges) for space in spaces.values()] == [2, 3]


def test_the_example_table(write):
    rows = [f"{k % 7},{'ab'[k % 2]},{k / 3},{k / 7},h{k % 7}" for k in range(50)]
    write("patients.csv", "\n".join(["age,outcome,stay,cost,hospital", *rows]))
    study = read_study(write("t.toml", example("tables.md", "toml")))
    assert [condition.trainer().task.outputs for condition in study.conditions] == [1, 3, 3]
