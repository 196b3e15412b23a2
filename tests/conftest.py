import gc
import textwrap
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import settings

import slotlab
from slotlab.engine.cuda import driver
from slotlab.engine.cuda.devices import HostRun
from slotlab.reports.store.columns import COLUMNS
from slotlab.studies.config.reading import read_study
from slotlab.training.backends import choose_backend
from slotlab.training.block import Block

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
gc.set_threshold(200_000)  # as the command line does, since sweeping torch's objects is slow

BASE = """
[task]
kind = "12ax"
[model]
kind = "gated-memory"
"""


@pytest.fixture(scope="session", autouse=True)
def data_folder(tmp_path_factory):
    """Keeps the record of trusted code out of the real user's data folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(autouse=True)
def every_figure_is_drawn(caplog):
    """A report survives a figure that fails, so a test would not otherwise notice."""
    yield
    records = [*caplog.get_records("setup"), *caplog.get_records("call")]
    assert [record.getMessage() for record in records if record.name == "slotlab.reports"] == []


@pytest.fixture(scope="session")
def device():
    """The GPU if there is one, and otherwise the host run of the GPU's kernels."""
    return driver.gpu() if torch.cuda.is_available() else HostRun()


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files in a fresh current folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def study_file(write):
    """A minimal study, with more TOML before and after its task and model."""
    return lambda before="", after="": write(
        "study.toml", textwrap.dedent(before) + BASE + textwrap.dedent(after)
    )


@pytest.fixture
def trainer_for(study_file):
    """The trainer of a minimal study, with changes such as `model={...}` or `window=5`."""

    def trainer_for(model=None, task=None, **training):
        tables = {"task": task or {}, "model": model or {}, "training": training}
        changes = {f"{name}.{k}": v for name, table in tables.items() for k, v in table.items()}
        return read_study(study_file(), changes).conditions[0].trainer()

    return trainer_for


@pytest.fixture
def data_for(write):
    """The changes that give a shipped study its data, if it needs any."""

    def data_for(name):
        draw = np.random.default_rng(0)
        if name == "splice":
            bases = map("".join, draw.choice([*"ACGT"], (1100, 9)))
            rows = [(("EI", "IE", "N")[k % 3], f"gene-{k}", own) for k, own in enumerate(bases)]
        elif name.endswith("spambase"):
            rows = draw.choice(["0", "1"], (600, 58))
        else:
            return {}
        return {"task.path": str(write("rows.data", "\n".join(map(",".join, rows))))}

    return data_for


@pytest.fixture
def block_for(study_file):
    """A block of a minimal study, with changes such as `{"growth.rule": "error"}`."""

    def block_for(changes, seeds):
        trainer = read_study(study_file(), changes).conditions[0].trainer()
        return Block(trainer, choose_backend(trainer), seeds)

    return block_for


@pytest.fixture
def finish():
    """Trains a block, and gives its `learners` and, as frames in order of seeds, its tables."""

    def finish(block, seconds=60):
        news = []
        while not block.done:
            news.append(block.advance(seconds))
        frames = {
            name: pd.concat([pd.DataFrame(n.tables[name]) for n in news if name in n.tables])
            for name in {name for n in news for name in n.tables}
        }
        frames = {
            k: f.sort_values("seed", kind="stable", ignore_index=True) for k, f in frames.items()
        }
        return SimpleNamespace(**frames, learners=news[-1].learners)

    return finish


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    """The shipped study, cut short so that some seeds are unsolved."""
    out = tmp_path_factory.mktemp("runs") / "small"
    changes = {"training.max_epochs": 140, "training.learning_rate": 0.01, "training.window": 30}
    return slotlab.run("12ax", out=out, seeds=24, set=changes, local=True, quiet=True)


@pytest.fixture(scope="session")
def browser():
    import os
    import shutil

    from playwright.sync_api import sync_playwright

    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "no Chromium on PATH or in $CHROMIUM"
        )
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path,
            args=["--disable-gpu", "--disable-quic", "--no-first-run", *offline],
        )


@pytest.fixture
def opened(browser):
    def opened(path):
        """The page once every chart is drawn, with its console's complaints and its requests."""
        page, complaints, requests = browser.new_page(), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_function(
            "[...document.querySelectorAll('.chart')].every(c => c.querySelector('svg'))"
        )
        return page, complaints, [url for url in requests if not url.startswith("data:")]

    return opened


@pytest.fixture(scope="session")
def same_runs():
    """Asserts that two folders hold the same tables and the same learners, to the bit."""

    def same_runs(first, second, ignoring=()):
        first, second = slotlab.load(first), slotlab.load(second)
        for name in (*COLUMNS, "traces", "search", "verdicts"):
            tables = [
                getattr(run, name).drop(columns=[*ignoring], errors="ignore")
                for run in (first, second)
            ]
            pd.testing.assert_frame_equal(*tables, check_exact=True, obj=name)
        for condition, seed in first.results[["condition", "seed"]].to_numpy():
            learners = [run.learners(condition, seed) for run in (first, second)]
            np.testing.assert_equal(*learners)

    return same_runs
