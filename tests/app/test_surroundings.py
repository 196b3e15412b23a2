"""Odd names, an ASCII locale, a memory limit, a closed pipe and a folder that cannot be written."""

import errno
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import slotlab
from slotlab import FolderError, StudyError
from slotlab.numba_cache import ensure_numba_cache
from slotlab.reports.store.names import folder_names
from slotlab.studies.config.reading import read_study
from slotlab.studies.memory import is_out_of_memory

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
SMALL = """
seeds = 2
task.kind = "12ax"
model = { kind = "gru", hidden = 2 }
training = { max_epochs = 2, test_steps = 20 }
"""
NAMES = [
    "naïve",
    "NAÏVE",
    "../up",
    "..",
    "a/b",
    "a b",
    "🚀",
    "\U0001d49c" * 70,
    "search",
    "-x",
    "a:b",
    "nan",
]


def slotlab_says(*words, env=None, limit=None):
    def limited():
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

    done = subprocess.run(
        [sys.executable, "-m", "slotlab", *words],
        env=os.environ | (env or {}),
        capture_output=True,
        preexec_fn=limited if limit else None,
    )
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done.returncode, (done.stdout + done.stderr).decode()


@given(st.lists(st.text(max_size=90) | st.sampled_from(NAMES), unique=True))
def test_each_name_gets_a_folder_of_its_own_that_any_file_system_takes(names):
    folders = list(folder_names(names).values())
    assert len({folder.lower() for folder in folders}) == len(names)
    for folder in folders:
        assert Path(folder).parts == (folder,)
        assert folder[0] not in ".-"
        assert len(os.fsencode(f"{folder}-1000000000-1000004095")) <= 255


@pytest.mark.parametrize("out", ["x" * 300, "a\0b", "study.toml/below"])
def test_a_folder_that_cannot_exist_is_refused(study_file, out):
    with pytest.raises(FolderError, match="cannot"):
        slotlab.run(study_file(), out=out, local=True)


@pytest.mark.parametrize("name", ["x" * 300, "a\0b", "~nobody-at-all"])
def test_a_file_that_cannot_exist_is_refused(name):
    for call in (
        lambda: slotlab.load(name),
        lambda: slotlab.run(f"{name}.toml"),
        lambda: read_study({"task": {"kind": "12ax"}, "model": {"kind": f"{name}.py:Net"}}),
        lambda: read_study({"task": {"kind": f"{name}.toml"}, "model": {"kind": "gru"}}),
    ):
        with pytest.raises((FolderError, StudyError)):
            call()


def test_a_name_that_is_not_text_is_refused(study_file):
    with pytest.raises(StudyError, match="not valid Unicode"):
        slotlab.run(study_file().rename("caf\udce9.toml"), local=True)


def test_a_folder_that_cannot_be_written_is_named(small_run, monkeypatch):
    def denied(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Path, "write_bytes", denied)
    with pytest.raises(FolderError, match=r"cannot write .*html: Read-only"):
        small_run.inspect("gru", 0, "1AX")


def test_numba_gets_a_cache_where_the_installation_and_the_home_are_read_only(monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": "/home/someone"})
    monkeypatch.setattr(os, "access", lambda path, mode: mode == os.F_OK)
    ensure_numba_cache()
    assert Path(os.environ["NUMBA_CACHE_DIR"]).is_dir()


def test_torchs_own_way_of_running_out_of_memory_is_recognised():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(raised.value)
    assert not is_out_of_memory(RuntimeError("shapes differ"))


def test_a_limit_that_is_too_tight_is_refused_at_once():
    status, said = slotlab_says("run", "12ax", limit=10**9)
    assert (status, "`ulimit -v` limits each process to 1.0 GB" in said) == (2, True)


@pytest.mark.slow
def test_ray_runs_odd_names_in_an_ascii_locale_under_a_limit(write):
    write("modèle é.py", "from slotlab.models import GRU")
    conditions = "".join(f"conditions.'{name}' = {{}}\n" for name in NAMES)
    write("étude.toml", SMALL.replace('"gru"', '"modèle é.py:GRU"') + conditions)
    limit = None if torch.version.cuda else 8 * 10**9
    status, said = slotlab_says("run", "étude.toml", env=ASCII, limit=limit)
    assert status == 0, said
    run = slotlab.load("runs/étude")
    assert list(run.results["condition"].unique()) == NAMES
    assert all(len(run.learners(name)["seed"]) == 2 for name in NAMES)
    assert slotlab_says("inspect", "runs/étude", "--condition=naïve", env=ASCII)[0] == 0


@pytest.mark.slow
def test_python_in_an_ascii_locale_writes_a_folder_that_others_read(write):
    write("s.toml", f'name = "été"\nconditions."naïve" = {{}}\nconditions."−" = {{}}{SMALL}')
    script = "import slotlab; slotlab.run('s.toml', local=True).inspect('na\\xefve', 0)"
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | ASCII, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert len(slotlab.load("runs/été").learners("naïve")["seed"]) == 2


@pytest.mark.slow
def test_a_run_outlasts_its_reader_in_a_folder_whose_name_is_not_utf8(write):
    out = os.fsdecode(b"caf\xe9")
    command = [
        sys.executable,
        "-m",
        "slotlab",
        "run",
        write("s.toml", SMALL),
        "--local",
        "--out",
        out,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read().decode() == ""
    assert (process.returncode, Path(out, "report.html").exists()) == (0, True)
