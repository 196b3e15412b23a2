import re
from pathlib import Path

import slotlab
from slotlab.models import MODELS
from slotlab.studies.contrasts import Contrast
from slotlab.studies.curriculum_table import CurriculumTable, StageTable
from slotlab.studies.document import Document
from slotlab.studies.published import Published
from slotlab.studies.reading import read_study
from slotlab.studies.relearning_table import RelearningTable
from slotlab.studies.resources import Resources
from slotlab.studies.search.plan import SearchTable
from slotlab.studies.settings import settings_of
from slotlab.studies.suites_table import SuiteTable
from slotlab.studies.task_table import AnyTask
from slotlab.studies.withhold_table import Withhold
from slotlab.tasks import TASKS
from slotlab.tasks.data import DATASETS
from slotlab.tasks.data.lesson import Use
from slotlab.training.cascade.settings import Phases
from slotlab.training.fitting.heads import Fit
from slotlab.training.growth import RULES
from slotlab.training.growth.allocation import Allocation
from slotlab.training.optimizers import OPTIMIZERS
from slotlab.training.remedies import REMEDIES
from slotlab.training.settings import Analysis, Training
from slotlab.training.verify.settings import Search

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
        .recipe()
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
    assert read_study(write("c.toml", example("cascades.md", "toml"))).conditions[0].recipe().phases


def test_the_example_suites(write):
    (condition,) = read_study(write("g.toml", example("generalisation.md", "toml"))).conditions
    assert [len(suite.parts) for suite in condition.recipe().tests.suites] == [4, 1, 2, 2]


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    optimizers = [module.Settings for module in OPTIMIZERS.values()]
    tables = Document, Contrast, Training, CurriculumTable, StageTable, Allocation, Analysis
    tables += Phases, Published, AnyTask, SuiteTable, RelearningTable, Withhold, Search
    tables += SearchTable, Resources, Use, Fit, *DATASETS.values()
    for target in (
        *tables,
        *optimizers,
        *TASKS.values(),
        *MODELS.values(),
        *RULES.values(),
        *REMEDIES.values(),
    ):
        assert [key for key in settings_of(target) if not re.search(rf"`\[?{key}\b", manual)] == []


def test_the_example_search(write):
    spaces = read_study(write("s.toml", example("search.md", "toml"))).search.spaces
    assert [len(space.ranges) for space in spaces.values()] == [2, 3]


def test_the_example_table(write):
    rows = [f"{k % 7},{'ab'[k % 2]},{k / 3},{k / 7},h{k % 7}" for k in range(50)]
    write("patients.csv", "\n".join(["age,outcome,stay,cost,hospital", *rows]))
    study = read_study(write("t.toml", example("tables.md", "toml")))
    assert [own.recipe().machine.outputs for own in study.conditions] == [1, 3, 3]
