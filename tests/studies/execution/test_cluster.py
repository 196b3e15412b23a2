"""A real cluster of several nodes on loopback, started by the trainer in `studies.cluster`."""

import contextlib
import ipaddress
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

import slotlab

pytestmark = pytest.mark.slow

NODES = """
import json, os, sys
from slotlab.studies import cluster

os.environ["RAY_TMPDIR"] = sys.argv[1]
with cluster.private_ray():
    from ray.cluster_utils import Cluster

    nodes, private = Cluster(), {"resources": {"TPU": 0}, "include_dashboard": False}
    head = nodes.add_node(num_cpus=1, num_gpus=0, **private)
    spare = nodes.add_node(num_cpus=1, num_gpus=0, **private)
    gpu = nodes.add_node(num_cpus=1, num_gpus=1, **private)
    settings = {key: value for key, value in os.environ.items() if key.startswith("RAY_")}
    ids = [node.node_id[:8] for node in (head, spare, gpu)]
    print(json.dumps([nodes.address, settings, ids]), flush=True)
    sys.stdin.readline()
    nodes.remove_node(spare, allow_graceful=True)
    sys.stdin.read()
    nodes.shutdown()
"""
# The model notes what Ray gave each trial, and has the work of the GPU done on the CPU.
CELL = """
import json, sys
from pathlib import Path

from helper import LOG

from slotlab.engine.cuda import devices, driver
from slotlab.models import GRU

HIDDEN = int((Path(__file__).parent / "size.txt").read_text())


class Cell(GRU):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs, HIDDEN)
        if "ray" in sys.modules:
            driver.gpu = devices.HostRun
            context = sys.modules["ray"].get_runtime_context()
            note = context.get_node_id()[:8], context.get_assigned_resources(), __file__
            with open(LOG, "a") as log:
                print(json.dumps(note), file=log)
"""
STUDY = """
seeds = 160
block_size = 16
files = ["size.txt"]
task.kind = "12ax"
model.kind = "cell.py:Cell"
training = { max_epochs = 6, epoch_steps = 30, test_steps = 30 }
resources = { device = "auto", gpus = 1.0 }
"""
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def cluster():
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch,
        subprocess.Popen(
            [sys.executable, "-c", NODES, scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as owner,
    ):
        address, settings, ids = json.loads(owner.stdout.readline())
        yield (
            owner,
            [sys.executable, "-m", "slotlab", "run", "--address", address],
            os.environ | settings,
            ids,
        )
        owner.communicate("\n")


def test_a_request_that_no_node_can_meet_fails_at_once(cluster, study_file):
    _, command, env, _ = cluster
    result = subprocess.run([*command, study_file("resources.cpus = 2")], env=env, **PIPES)
    assert result.returncode == 2
    assert "asks for 2 CPU cores, and no node of the cluster has that" in result.stderr
    assert not Path("runs").exists()


def test_a_table_reaches_workers_that_cannot_read_its_file(cluster, write):
    _, command, env, _ = cluster
    table = write("t.csv", "x,y\n" + "".join(f"{k},{'ab'[k < 50]}\n" for k in range(100)))
    study = 'seeds = 4\ntask = { kind = "table", path = "t.csv", target = "y" }\nmodel.kind = "mlp"'
    process = subprocess.Popen([*command, write("s.toml", study), "--out=out"], env=env, **PIPES)
    while process.poll() is None and not Path("out/study.toml").exists():
        time.sleep(0.01)
    table.unlink()
    assert process.communicate()[1] == ""
    assert slotlab.load("out").results["test_accuracy"].mean() > 0.9


def test_every_node_works_with_its_own_resources_and_one_may_vanish(cluster, write, tmp_path):
    owner, command, env, (head, spare, gpu) = cluster
    log, gate = tmp_path / "log", tmp_path / "gate"
    # Every trial waits at its first seeds until all three nodes have one, and then on the spare.
    # The GPU finishes a block before the cores can take its seeds from it.
    waiting = f"""
            worker = "cuda" if "GPU" in note[1] else note[0]
            while "/" + worker not in __import__("os").readlink({str(gate)!r}):
                __import__("time").sleep(0.05)
    """
    files = {
        "cell.py": CELL + waiting.lstrip("\n"),
        "helper.py": f"LOG = {str(log)!r}",
        "size.txt": "3",
    }
    paths = [write(f"mine/{name}", text) for name, text in files.items()]
    log.touch()

    def let_through(nodes):
        """By a link, since a file that a model reads may not change."""
        (draft := tmp_path / "draft").symlink_to(nodes)
        draft.replace(gate)

    let_through("none")

    def notes():
        return [json.loads(line) for line in log.read_text().splitlines()]

    def until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.05)

    process = subprocess.Popen(
        [*command, write("mine/s.toml", STUDY), "--out=out"], env=env, **PIPES
    )
    try:
        until(Path("out/study.toml").exists)
        for path in paths:  # as on a machine that shares no file system
            path.unlink()
        until(lambda: {note[0] for note in notes()} == {head, spare, gpu})
        for child in psutil.Process(owner.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                for connection in child.net_connections("inet"):
                    address = ipaddress.ip_address((connection.raddr or connection.laddr).ip)
                    assert (getattr(address, "ipv4_mapped", None) or address).is_loopback
        let_through(f"/{spare}")
        until(lambda: list(Path().glob("out/parts/*/results.parquet")))
        let_through("none")
        time.sleep(1)
        print(file=owner.stdin, flush=True)
        time.sleep(1)
        let_through("/cuda")
        until(lambda: "cuda" in set(slotlab.load("out").results["device"]))
        let_through(f"/{head}/{gpu}/cuda")
        _, stderr = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, stderr
    results = slotlab.load("out").results
    assert results["seed"].tolist() == [*range(160)]
    assert set(results["units"]) == {3}
    where = {
        (node[-8:], device, engine)
        for node, device, engine in results[["node", "device", "engine"]].to_numpy()
    }
    assert where - {(gpu, "cpu", "lanes")} == {
        (head, "cpu", "lanes"),
        (spare, "cpu", "lanes"),
        (gpu, "cuda", "lanes"),
    }
    given = {(node, *resources.items()) for node, resources, _ in notes()}
    assert given - {(gpu, ("CPU", 1))} == {
        (head, ("CPU", 1)),
        (spare, ("CPU", 1)),
        (gpu, ("GPU", 1)),
    }
    assert not any(file.startswith(str(tmp_path)) for *_, file in notes())
