"""A user's task or optimiser. Each goes by a name that its bytes give it, here and on workers.

So a resolved table says all that there is to say, wherever in a study it stands. The name is also
the file's path in a run folder, as in `code/n_back-3fa9c41b07de.py:n_back`.
"""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from slotlab.studies.errors import StudyError
from slotlab.studies.user_code import UserCode, blamed, is_reference

_KNOWN: dict[str, UserCode] = {}


def plugged(node: Any, folder: Path, section: str = "") -> Any:
    """A copy of a study's tables, with those names in place of the user's own."""
    if isinstance(node, list):
        return [plugged(own, folder, section) for own in node]
    if not isinstance(node, dict):
        return node
    key = {"task": "kind", "training": "optimizer"}.get(section)
    return {
        k: _registered(own, folder) if k == key and is_reference(own) else plugged(own, folder, k)
        for k, own in node.items()
    }


def plugin(name: object) -> UserCode | None:
    return _KNOWN.get(name) if isinstance(name, str) else None


def plugins_in(node: Any) -> Iterator[tuple[str, UserCode]]:
    if isinstance(node, dict | list):
        for own in node.values() if isinstance(node, dict) else node:
            yield from plugins_in(own)
    elif code := plugin(node):
        yield node, code


def install(plugins: Mapping[str, UserCode]) -> None:
    _KNOWN.update(plugins)


def _registered(reference: str, folder: Path) -> str:
    if reference in _KNOWN:
        return reference
    if reference.lower().endswith(".toml"):
        code = UserCode.of(folder / Path(reference).expanduser(), "")
    else:
        with blamed(code := UserCode.read(reference, folder)):
            _, *neighbours = code.files()
        if neighbours:
            raise StudyError(
                f"{code.path.name} imports {neighbours[0]}, but a task or an optimiser "
                "must stand in one file."
            )
    mark = hashlib.sha256(code.source).hexdigest()[:12]
    stem = "".join(c if c.isalnum() else "_" for c in code.path.stem.removesuffix(f"-{mark}"))
    name = f"code/{stem[:40]}-{mark}{code.path.suffix.lower()}" + f":{code.name}" * bool(code.name)
    _KNOWN[name] = code
    return name
