"""Real Ray, through the command line. Every cluster here is started by `studies.cluster`."""

import contextlib
import ipaddress
import json
import os
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np
import psutil
import pytest

import slotlab

pytestmark = pytest.mark.slow

SLOTLAB = [sys.executable, "-m", "slotlab"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def family(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(process.pid).children(recursive=True)
    return []


def survivors(processes):
    deadline = time.monotonic() + 20
    while True:
        alive = []
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                alive += [process] * (process.status() != psutil.STATUS_ZOMBIE)
        if not alive or time.monotonic() > deadline:
            return alive
        time.sleep(0.1)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """The same study as `small_run`, with more seeds in other blocks, watched from outside."""
    out = tmp_path_factory.mktemp("ray") / "out"
    settings = ["--seeds", "30", "--set", "training.max_epochs=140", "--set", "block_size=7"]
    settings += ["--set", "training.learning_rate=0.01", "--set", "training.window=30"]
    process = subprocess.Popen([*SLOTLAB, "run", "12ax", "--out", out, *settings], **PIPES)
    seen = {"processes": set(), "commands": set(), "listening": set(), "peers": set()}
    while process.poll() is None:
        for child in family(process):
            with contextlib.suppress(psutil.Error):
                seen["processes"].add(child)
                seen["commands"].add(" ".join(child.cmdline()[:4]))
                for connection in child.net_connections("inet"):
                    if connection.raddr:
                        seen["peers"].add(connection.raddr.ip)
                    elif connection.status in (psutil.CONN_LISTEN, psutil.CONN_NONE):
                        seen["listening"].add(connection.laddr.ip)
        time.sleep(0.2)
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return seen | {"run": slotlab.load(out), "stdout": stdout, "stderr": stderr}


def test_ray_launches_no_api_server_and_stays_on_loopback(watched):
    commands = "\n".join(watched["commands"])
    for expected in ("gcs_server", "raylet", "ray::"):
        assert expected in commands
    assert "dashboard.py" not in commands
    assert "ray-dashboard" not in commands
    assert watched["listening"]
    assert watched["peers"]
    for text in watched["listening"] | watched["peers"]:
        address = ipaddress.ip_address(text)
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_ray_is_quiet_and_leaves_nothing_running(watched):
    assert watched["stderr"] == ""
    assert "120/120 seeds done" in watched["stdout"]
    assert f"Report: {watched['run'].path}/report.html" in watched["stdout"]
    assert not survivors(watched["processes"])


def test_ray_gives_the_bits_of_a_local_run_with_other_blocks(watched, small_run):
    for name in ("results", "curves", "events", "errors"):
        table = getattr(watched["run"], name).query("seed < 24").reset_index(drop=True)
        assert table.equals(getattr(small_run, name))
    for condition in small_run.settings:
        on_ray = watched["run"].learners(condition)
        for key, array in small_run.learners(condition).items():
            np.testing.assert_array_equal(on_ray[key][:24], array, err_msg=key)


@pytest.mark.parametrize(
    ("imported", "message"), [(True, "imported before"), (False, "cannot be kept from starting")]
)
def test_ray_is_not_started_where_the_recipe_cannot_hold(write, imported, message):
    write("ray/__init__.py", "__version__ = '99'\ndef init(**options): print('started')")
    write("ray/_private/node.py", "class Node: pass")
    script = "import ray; " * imported + "from slotlab.studies import cluster; cluster.start('.')"
    result = subprocess.run([sys.executable, "-c", script], **PIPES)
    assert message in result.stderr
    assert "started" not in result.stdout


def test_a_dead_worker_fails_the_command_and_names_its_seeds(write):
    write(
        "cell.py",
        """
        import os, sys, torch
        from slotlab.models import GRU

        class Cell(GRU):
            def initial_state(self):
                if "ray" in sys.modules and torch.initial_seed() == 2:
                    os._exit(1)
                if "ray" in sys.modules and torch.initial_seed() == 7:
                    raise KeyError("unlucky")
                return super().initial_state()
        """,
    )
    write("s.toml", 'seeds = 10\nblock_size = 2\ntask.kind = "12ax"\nmodel.kind = "cell.py:Cell"')
    result = subprocess.run([*SLOTLAB, "run", "s.toml", "--set", "training.max_epochs=2"], **PIPES)
    assert result.returncode == 1
    for expected in ("worker process died", "unlucky", "Missing from 'Cell': seeds 2-3, 6-7"):
        assert expected in result.stderr
    assert "Traceback" not in result.stderr
    assert slotlab.load("runs/s").results["seed"].tolist() == [0, 1, 4, 5, 8, 9]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_tensorboard_is_live_and_a_stopped_run_takes_ray_with_it(study_file, tmp_path, how):
    path = study_file("seeds = 16", "[training]\nmax_epochs = 10_000_000\nstop_when_solved = false")
    # A shell's background job ignores Ctrl-C, and a child would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([*SLOTLAB, "run", path, "--out", "out"], **PIPES)
    signal.signal(signal.SIGINT, before)
    try:
        deadline = time.monotonic() + 120
        while not list(tmp_path.glob("out/tensorboard/gated-memory/events.*")):
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.1)
        processes = family(process)
    finally:
        process.send_signal(how)
        _, stderr = process.communicate()
    assert len(processes) > 3
    assert not survivors(processes)
    if how == signal.SIGINT:
        assert (process.returncode, "Traceback" in stderr) == (130, False)


def test_an_existing_cluster_is_joined_and_left_running(study_file):
    script = (
        "import json, os, sys\n"
        "from slotlab.studies import cluster\n"
        "address = cluster.start(sys.argv[1]).address_info['gcs_address']\n"
        "settings = {k: v for k, v in os.environ.items() if k.startswith('RAY_')}\n"
        "print(json.dumps([address, settings]), flush=True)\n"
        "sys.stdin.read()\n"
        "import ray; print(len(ray._private.state.jobs()), ray.nodes()[0]['Alive'])"
    )
    path = study_file("seeds = 4", "[training]\nmax_epochs = 2")
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch,
        subprocess.Popen(
            [sys.executable, "-c", script, scratch], stdin=subprocess.PIPE, **PIPES
        ) as head,
    ):
        address, settings = json.loads(head.stdout.readline())
        command = [*SLOTLAB, "run", path, "--out", "out", "--address", address]
        result = subprocess.run(command, env=os.environ | settings, **PIPES)
        farewell, _ = head.communicate("")
    assert result.returncode == 0, result.stderr
    assert len(slotlab.load("out").results) == 4
    assert farewell.split()[-2:] == ["2", "True"]
