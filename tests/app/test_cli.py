import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from slotlab import cli
from slotlab.models import MODELS
from slotlab.studies.config.document import shipped
from slotlab.studies.config.reading import read_study
from slotlab.tasks import TASKS


@pytest.fixture
def command(write, monkeypatch, capsys):
    """Runs the command line in this process, and gives its status, output and errors."""
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.setattr(cli.gc, "set_threshold", lambda *_: None)

    def command(*words):
        monkeypatch.setattr(sys, "argv", ["slotlab", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return command


def test_task_responds(command):
    assert command("task", "12ax", "--respond", "1AXBX2BY") == (0, "LLRLLLLR\n", "")
    assert (
        command("task", "12AX", "--respond", "1AZCX", "--set", "transparent=true")[1] == "LLLLR\n"
    )


def test_a_tasks_sample_shows_the_right_targets(command):
    symbols, targets = (
        "".join(line.split()[1:]) for line in command("task", "12ax")[1].splitlines()
    )
    assert "R" in targets
    assert command("task", "12ax", "--respond", symbols)[1] == targets + "\n"


def test_list_shows_everything_with_its_settings(command):
    status, out, _ = command("list")
    assert status == 0
    assert all(f"  {name}: " in out for name in [*shipped(), *TASKS, *MODELS])
    assert all(text in out for text in ("slots = 4", "hysteresis = 0.5", "momentum = 0.0"))


def test_new_writes_a_study_whose_comments_can_be_switched_on(command):
    assert command("new", "mine")[0] == 0
    before, lines = read_study("mine.toml"), Path("mine.toml").read_text().splitlines()
    assert command("new", "mine")[0] == 2
    settings = [
        line[2:] if line.startswith("# ") and (" = " in line or line[2] == "[") else line
        for line in lines
    ]
    Path("mine.toml").write_text(
        "\n".join(line for line in settings if not re.search("= +#", line))
    )
    after = read_study("mine.toml")
    assert after.search
    assert (len(after.conditions), len(after.contrasts)) == (4, 2)
    tested = after.conditions[1].tables
    assert (list(tested["suites"]), list(tested["relearning"])) == (
        ["longer", "noisy"],
        ["reversal"],
    )
    assert tested | {"suites": {}, "relearning": {}} == before.conditions[0].tables


@pytest.mark.parametrize("name", shipped())
def test_new_from_a_study_is_that_study(command, name, data_for):
    command("new", "copy", "--from", name)
    copy, study = (
        read_study(source, data_for(name) | {"name": "x"}) for source in ("copy.toml", name)
    )
    assert copy.files() == study.files()


def test_new_keeps_stages_and_finds_files_from_its_own_folder(command, write):
    stages = "[[curriculum.stages]]\nname = 'a \"b\"'\ntask.max_pairs = 1\n[[curriculum.stages]]"
    write("staged.toml", f'task.kind = "12ax"\nmodel.kind = "gru"\n{stages}')
    command("new", "copy", "--from", "staged.toml")
    assert read_study("copy.toml").conditions == read_study("staged.toml").conditions

    write("far/cell.py", "from slotlab.models import GRU")
    write("far/s.toml", 'task.kind = "12ax"\nmodel = {kind = "cell.py:GRU", hidden = 3}')
    command("new", "near", "--from", "far/s.toml")
    model = read_study("near.toml").conditions[0].model
    assert model == {"kind": "far/cell.py:GRU", "hidden": 3, "heads": "shared"}


@pytest.mark.slow
def test_report_writes_the_same_report_again(command, small_run):
    status, out, _ = command("report", small_run.path, "--out", "again")
    assert (status, "gated-memory" in out) == (0, True)
    assert small_run.study["question"] in Path("again/report.html").read_text()
    for table in (small_run.path / "tables").iterdir():
        assert Path("again/tables", table.name).read_bytes() == table.read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("task 12xa", "The nearest is '12ax'"),
        ("task 12ax --respond 1AQ", "'Q', at position 3"),
        ("run 12ax --set window", "KEY=VALUE"),
        ("run 12ax --seeds 0", "seeds is 0"),
        ("run 12ax --local --address x", "cannot be used with"),
        ("run 12ax --address local", "takes HOST:PORT or auto"),
        ("report absent", "not a run folder"),
        ("board absent", "not a run folder"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(command, words, message):
    status, out, err = command(*words.split())
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_an_address_where_nothing_listens_is_refused(command):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        status, _, err = command("run", "12ax", "--address", f"127.0.0.1:{ours.getsockname()[1]}")
    assert (status, "no Ray cluster answers" in err) == (2, True)


@pytest.mark.parametrize(
    ("words", "unneeded"),
    [
        ("--help", {"torch", "numpy", "pydantic"}),
        ("task 12ax --respond 1AX", {"torch", "numba"}),
        ("run 12ax --set model.slot=3", {"ray", "numba", "pandas", "scipy", "torch._dynamo"}),
    ],
)
def test_quick_answers_import_nothing_slow(write, words, unneeded):
    command = [sys.executable, "-X", "importtime", "-m", "slotlab", *words.split()]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert not imported & unneeded
