"""A user's task or optimiser. Each goes by a name that its bytes give it, here and on workers.

So a resolved table says all that there is to say, wherever in a study it stands. The name is also
the file's path in a run folder, as in `code/n_back-3fa9c41b07de/n_back.py:n_back`. The modules that
it imports and the data that it reads lie beside it there.
"""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from slotlab.reports.store.names import user_path
from slotlab.studies.code.user_code import UserCode, is_reference
from slotlab.studies.digests import digest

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
    if known := _KNOWN.get(reference):
        file = reference.removesuffix(f":{known.name}")
        if known.is_current or not (folder / file).exists():
            return reference
    if reference.lower().endswith(".toml"):
        code = UserCode.of(folder / user_path(reference), "")
        name = f"code/{_marked(code, code.source)}.toml"
    else:
        (code := UserCode.read(reference, folder)).definitions()
        name = _free_name(code)
    _KNOWN[name] = code
    return name


def _free_name(code: UserCode) -> str:
    """Copies of one file in two folders may read different data, so they are numbered."""
    for name, known in _KNOWN.items():
        if known == code:
            return name
    home = f"code/{_marked(code, repr(code.snapshot.sources()).encode())}"
    for number in itertools.count(1):
        place = home if number == 1 else f"{home}-{number}"
        held = [known for name, known in _KNOWN.items() if name.startswith(f"{place}/")]
        if all(known.path == code.path or not known.is_current for known in held):
            break
    return f"{place}/{code.path.name}:{code.name}"


def _marked(code: UserCode, content: bytes) -> str:
    mark = digest(content)[:12]
    stem = "".join(c if c.isalnum() else "_" for c in code.path.stem.removesuffix(f"-{mark}"))
    return f"{stem[:40]}-{mark}"
