"""Tells libraries from a user's own modules, and finds their versions.

A user's modules are copied into the run folder. A library is known by its version alone.
"""

import functools
import importlib.metadata
import importlib.util
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from pathlib import Path
from types import ModuleType

import psutil

from slotlab.studies.digests import digest, file_digest, stat_signature
from slotlab.studies.errors import StudyError

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
TRAINING_PACKAGES = ("engine", "models", "studies", "tasks", "training")
_STATE_WHEN_FIRST_SEEN: dict[ModuleType, object] = {}


def find_module(name: str) -> ModuleSpec | None:
    """The spec that `import name` would use, for a top-level name. Runs none of its code."""
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None


def is_installed(path: Path) -> bool:
    """Whether a file belongs to Python or to an installed package."""
    return path.is_relative_to(STANDARD_LIBRARY) or not PACKAGE_FOLDERS.isdisjoint(path.parts)


def is_library(spec: ModuleSpec) -> bool:
    """Whether a module is installed or compiled. Pure Python in an editable install is not."""
    locations = _locations(spec)
    if not locations or any(map(is_installed, locations)) or _distributions(spec):
        return True
    if spec.origin and not (spec.origin.endswith(".py") and Path(spec.origin).is_file()):
        return True
    return bool(spec.origin) and any(
        file.name.endswith(tuple(EXTENSION_SUFFIXES)) for file in _code_files(spec)
    )


def library_version(name: str) -> str | None:
    """The version of the library `name`. None for the standard library, or if it is absent.

    Code that did not come from a package index can change under one number, so a digest is added.
    """
    if name in sys.stdlib_module_names or not (spec := find_module(name)):
        return None
    versions = []
    for distribution in _distributions(spec):
        versions.append(distribution.version)
        if distribution.read_text("direct_url.json"):
            versions.append(_source_digest(spec))
    if not versions:
        try:
            versions.append(importlib.metadata.version(name))
        except importlib.metadata.PackageNotFoundError:
            versions.append("unreleased")
        versions.append(_source_digest(spec))
    refuse_if_replaced(name, version := " ".join(versions))
    return version


def refuse_if_replaced(name: str, version: str) -> None:
    """Raise if a library changed after its import here, since workers would import the new one."""
    module = sys.modules.get(name)
    if module is None or not (file := getattr(module, "__file__", None)):
        return
    now = stat_signature(Path(file)), version.partition(" ")[2]
    loaded = str(getattr(module, "__version__", version)).partition("+")[0]
    is_newer = now[0] and now[0][0] / 1e9 > psutil.Process().create_time()
    if _STATE_WHEN_FIRST_SEEN.setdefault(module, now) != now or (
        is_newer and loaded not in version
    ):
        raise StudyError(
            f"the installed version of {name} has changed since this Python session imported it. "
            "Restart Python."
        )


@functools.cache
def slotlab_source() -> str:
    """A digest of slotlab's training code, which can change between releases in a checkout."""
    specs = (importlib.util.find_spec(f"slotlab.{name}") for name in TRAINING_PACKAGES)
    return digest("".join(_source_digest(spec) for spec in specs if spec).encode())[:12]


def _locations(spec: ModuleSpec) -> list[Path]:
    if spec.submodule_search_locations:
        return [Path(folder) for folder in spec.submodule_search_locations]
    return [Path(spec.origin)] if spec.origin and spec.has_location else []


def _distributions(spec: ModuleSpec) -> list[importlib.metadata.Distribution]:
    """The installed distributions whose RECORD file lists this module."""
    prefixes = tuple(f"\n{spec.name}{after}".encode() for after in "/.")
    for location in _locations(spec):
        for pattern in (f"{spec.name}-*", "*"):  # try the likely name before reading every RECORD
            found: list[importlib.metadata.Distribution] = [
                importlib.metadata.Distribution.at(record.parent)
                for record in sorted(location.parent.glob(f"{pattern}.dist-info/RECORD"))
                if any(map((b"\n" + record.read_bytes()).__contains__, prefixes))
            ]
            if found:
                return found
    return []


def _code_files(spec: ModuleSpec) -> list[Path]:
    if archive := getattr(spec.loader, "archive", None):
        return [Path(archive)]
    if not spec.submodule_search_locations:
        return _locations(spec)
    files = (file for location in _locations(spec) for file in location.rglob("*"))
    return sorted(file for file in files if file.name.endswith((".py", *EXTENSION_SUFFIXES)))


def _source_digest(spec: ModuleSpec) -> str:
    return digest(repr([file_digest(file) for file in _code_files(spec)]).encode())[:12]
