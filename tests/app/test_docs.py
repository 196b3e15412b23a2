import re
from pathlib import Path

import slotlab
from slotlab.models import MODELS
from slotlab.studies.document import Document
from slotlab.studies.reading import read_study
from slotlab.studies.settings import settings_of
from slotlab.tasks import TASKS
from slotlab.training.optimizers import OPTIMIZERS
from slotlab.training.settings import Training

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


def test_every_setting_is_in_the_manual():
    manual = "".join((DOCS / page).read_text() for page in ("studies.md", "tasks.md", "models.md"))
    optimizers = [module.Settings for module in OPTIMIZERS.values()]
    for target in (Document, Training, *optimizers, *TASKS.values(), *MODELS.values()):
        assert [key for key in settings_of(target) if not re.search(rf"`\[?{key}\b", manual)] == []
