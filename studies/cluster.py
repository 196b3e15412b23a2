"""The one place where Ray is started.

A plain `ray.init()` listens on the machine's network address, joins any cluster that it finds,
and queries cloud metadata addresses. This module keeps every socket on loopback.
"""

import contextlib
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import psutil

from slotlab.studies.config.resources import Resources
from slotlab.studies.errors import IncompleteRun, StudyError
from slotlab.studies.memory import address_space_limit

MIN_OBJECT_STORE_BYTES = 100_000_000


class ClusterRequest(NamedTuple):
    """What the process that drives Ray Tune, and its workers, need to know of a run."""

    resources: Resources
    address: str | None  # of a cluster to join; None starts one on this machine
    prestarted: int  # workers to start before there is any job for them
    cwd: str
    tables: dict[str, tuple[str, bytes]]  # each data file's path and, for another machine, bytes


@contextlib.contextmanager
def private_ray() -> Iterator[Any]:
    """Import Ray so that any node started inside the `with` is private to this machine."""
    if "ray" in sys.modules:
        raise IncompleteRun(
            "Ray was imported before its settings were made, so it was not started."
        )
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # despite its name, this binds loopback on Linux too
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
    )
    import ray
    from ray._private.node import Node

    # The API server starts even with no dashboard, and it is what asks for cloud metadata.
    if not hasattr(Node, "start_api_server"):
        raise IncompleteRun(
            f"Ray {ray.__version__} cannot be kept from starting its API server, so it was not "
            "started. Install the version in constraints.txt, or use --local."
        )
    with mock.patch.object(Node, "start_api_server", return_value=None):
        yield ray


def start(scratch: str, **options: Any) -> Any:
    """Start a cluster of this machine alone. Sockets go in `scratch`, so its path must be short."""
    if limit := address_space_limit():
        # Every process maps the whole store, which by default is 30% of the machine's memory.
        memory = min(limit, psutil.virtual_memory().available)
        options = {"object_store_memory": max(MIN_OBJECT_STORE_BYTES, memory // 10)} | options
    with private_ray() as ray:
        return ray.init(
            address="local",
            include_dashboard=False,
            resources={"TPU": 0},  # looking for TPUs also asks a metadata address
            _temp_dir=scratch,
            **options,
        )


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_address(address: str) -> None:
    """Raise for a bad address. Ray waits minutes on a dead one, and starts a cluster on "local"."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not (port.isdecimal() and int(port) < 2**16):
        raise StudyError(f"--address takes HOST:PORT or auto, not {address!r}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except (OSError, UnicodeError) as error:
        raise StudyError(f"no Ray cluster answers at {address}: {error}.") from None


def join(address: str) -> None:
    """Join the user's own cluster, with the user's own settings."""
    import ray

    ray.init(address=address)
