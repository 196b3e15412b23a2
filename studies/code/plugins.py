"""Registry of users' tasks and optimisers, under content-hashed names that workers share.

The name identifies the code in full, so a resolved table needs nothing else. It is also the file's
path in a run folder, as in `code/n_back-3fa9c41b07de/n_back.py:n_back`, beside the modules that the
file imports and the data that it reads.
"""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from slotlab.reports.store.names import user_path
from slotlab.studies.code.user_code import UserCode, is_reference
from slotlab.studies.digests import digest

_KNOWN: dict[str, UserCode] = {}


def register_plugins(node: Any, folder: Path, section: str = "") -> Any:
    """A copy of a study's tables, with each task or optimiser file registered and renamed."""
    if isinstance(node, list):
        return [register_plugins(value, folder, section) for value in node]
    if not isinstance(node, dict):
        return node
    key = {"task": "kind", "training": "optimizer"}.get(section)
    return {
        k: _register(v, folder) if k == key and is_reference(v) else register_plugins(v, folder, k)
        for k, v in node.items()
    }


def plugin(name: object) -> UserCode | None:
    return _KNOWN.get(name) if isinstance(name, str) else None


def plugins_in(node: Any) -> Iterator[tuple[str, UserCode]]:
    if isinstance(node, dict | list):
        for value in node.values() if isinstance(node, dict) else node:
            yield from plugins_in(value)
    elif code := plugin(node):
        yield node, code


def install(plugins: Mapping[str, UserCode]) -> None:
    _KNOWN.update(plugins)


def _register(reference: str, folder: Path) -> str:
    if known := _KNOWN.get(reference):
        file = reference.removesuffix(f":{known.name}")
        if known.is_current or not (folder / file).exists():
            return reference
    if reference.lower().endswith(".toml"):
        code = UserCode.of(folder / user_path(reference), "")
        name = f"code/{_hashed_stem(code, code.source)}.toml"
    else:
        (code := UserCode.read(reference, folder)).definitions()
        name = _unique_name(code)
    _KNOWN[name] = code
    return name


def _unique_name(code: UserCode) -> str:
    """Copies of one file in two folders may read different data, so their names are numbered."""
    for name, known in _KNOWN.items():
        if known == code:
            return name
    base = f"code/{_hashed_stem(code, repr(code.snapshot.sources()).encode())}"
    for number in itertools.count(1):
        folder = base if number == 1 else f"{base}-{number}"
        occupants = [known for name, known in _KNOWN.items() if name.startswith(f"{folder}/")]
        if all(known.path == code.path or not known.is_current for known in occupants):
            break
    return f"{folder}/{code.path.name}:{code.name}"


def _hashed_stem(code: UserCode, content: bytes) -> str:
    short_digest = digest(content)[:12]
    stem = "".join(
        c if c.isalnum() else "_" for c in code.path.stem.removesuffix(f"-{short_digest}")
    )
    return f"{stem[:40]}-{short_digest}"
