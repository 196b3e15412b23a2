"""Someone else's run folder runs no code unasked."""

import os
import shutil
from pathlib import Path

import pytest

import slotlab
from slotlab import StudyError
from slotlab.catalogue import new_study
from slotlab.cli import app
from slotlab.studies.code import trust
from slotlab.studies.code.user_code import forget_loaded

MARK = "import os\nos.environ['SLOTLAB_TEST_RAN'] = 'yes'\n"
STUDY = """
seeds = 1
task.kind = "12ax"
training = { max_epochs = 2, test_steps = 20 }
analysis.seeds = 0
verify = { exhaustive = 2, depth = 3, pump = 8 }
conditions.theirs.model = { kind = "cell.py:Cell", hidden = 2 }
conditions.plain.model = { kind = "gru", hidden = 2 }
"""


@pytest.fixture(scope="module")
def authors(tmp_path_factory):
    """A run folder, made by a user whose data folder is `data/` beside it."""
    home = tmp_path_factory.mktemp("author")
    (home / "cell.py").write_text(f"{MARK}from helper import GRU\nclass Cell(GRU): pass")
    (home / "helper.py").write_text("from slotlab.models import GRU")
    (home / "s.toml").write_text(STUDY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(home / "data"))
        patch.setenv("SLOTLAB_TEST_RAN", "")
        patch.setattr("slotlab.pipeline._publish", lambda run, *_, **__: run)
        return slotlab.run(home / "s.toml", out=home / "out", local=True, quiet=True).path


@pytest.fixture
def folder(authors, write, tmp_path, monkeypatch):
    """A copy, in the hands of another user."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("SLOTLAB_TEST_RAN", "")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr(trust, "_UNSAVED", set())
    forget_loaded()
    return shutil.copytree(authors, Path("theirs"))


def ran():
    return bool(os.environ["SLOTLAB_TEST_RAN"])


def as_author(authors, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(authors.parent / "data"))


def command(line):
    return lambda: app(line.split(), standalone_mode=False)


@pytest.mark.parametrize(
    "call",
    [
        lambda: slotlab.load("theirs").model("theirs", 0),
        lambda: slotlab.load("theirs").inputs("theirs", "1AX"),
        lambda: slotlab.load("theirs").respond("theirs", 0, "1AX"),
        lambda: slotlab.load("theirs").inspect("theirs", 0),
        lambda: slotlab.load("theirs").verify(),
        lambda: slotlab.run("theirs/study.toml", local=True),
        lambda: new_study("mine", "theirs/study.toml"),
        command("verify theirs"),
        command("inspect theirs --condition theirs"),
        command("check theirs/study.toml"),
        command("run theirs/study.toml --dry-run"),
    ],
)
@pytest.mark.slow
def test_each_way_to_the_code_is_refused_with_the_files_and_the_option(folder, call):
    with pytest.raises(StudyError, match=r"Read code/cell.py, code/helper.py\. .*--trust"):
        call()
    assert not ran()


def test_tables_and_built_in_models_need_no_trust(folder):
    run = slotlab.load(folder)
    assert (len(run.results), len(run.verdicts)) == (2, 4)
    assert run.learners("theirs")["seed"] == [0]
    assert len(run.respond("plain", 0, "1AX")) == 3
    assert not ran()


@pytest.mark.parametrize(
    "call",
    [
        lambda: slotlab.load("theirs", trust=True).model("theirs", 0),
        lambda: slotlab.load("theirs").inputs("theirs", "1AX", trust=True),
        command("inspect theirs --condition theirs --respond 1AX --trust"),
        command("new mine --from theirs/study.toml --trust"),
    ],
)
def test_trust_runs_the_code_and_is_remembered(folder, call):
    call()
    assert ran()
    forget_loaded()
    assert slotlab.load(shutil.move(folder, "moved")).model("theirs", 0).units == 2


@pytest.mark.parametrize(
    "planted",
    ["helper.py", "slotlab.py", "helper/__init__.py", "__pycache__/helper.cpython-311.pyc", "w.pt"],
)
def test_the_authors_own_folder_works_until_a_file_is_planted(
    folder, authors, monkeypatch, planted
):
    as_author(authors, monkeypatch)
    assert slotlab.load(folder).model("theirs", 0).units == 2
    (path := folder / "code" / planted).parent.mkdir(exist_ok=True)
    path.write_text("raise AssertionError")
    with pytest.raises(StudyError, match=f"Read code/{planted}\\. "):
        slotlab.load(folder).model("theirs", 0)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("code/cell.py:Cell", "../outside.py:Cell", "outside.py"),
        (
            "[conditions.plain.model]",
            '[conditions.theirs.suites.s]\n"task.kind" = "outside.py:f"\n[conditions.plain.model]',
            "outside.py",
        ),
        ("code/cell.py:Cell", "code/cell.py:GRU", "code/cell.py:GRU"),
        ('kind = "12ax"', 'kind = "neurogym"\nenv = "outside:Env-v0"', "outside:Env-v0"),
    ],
)
def test_what_its_study_names_needs_trust_too(folder, authors, write, monkeypatch, old, new, named):
    as_author(authors, monkeypatch)
    monkeypatch.syspath_prepend(write("outside.py", MARK).parent)
    (folder / "study.toml").write_text((folder / "study.toml").read_text().replace(old, new))
    for call in (command("check theirs/study.toml"), command("verify theirs")):
        with pytest.raises(StudyError, match=f"{named}.*--trust"):
            call()
    assert not ran()


def test_a_users_own_study_never_runs_the_code_of_the_folder_that_it_goes_in(folder, authors):
    (folder / "code/helper.py").write_text("raise AssertionError")
    (folder / "verdicts.parquet").unlink()
    run = slotlab.run(authors.parent / "s.toml", out=folder, local=True, quiet=True)
    assert len(run.verdicts) == 4
    assert run.model("theirs", 0).units == 2


def test_trust_lasts_for_the_session_where_it_cannot_be_saved(folder, write):
    write("data", "a file, where the data folder should be")
    slotlab.load(folder).model("theirs", 0, trust=True)
    forget_loaded()
    assert slotlab.load(folder).model("theirs", 0).units == 2
