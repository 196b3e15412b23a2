"""A user's own class or function, named in a study as `file.py:Name`."""

import contextlib
import functools
import hashlib
import linecache
import pickle
import sys
import traceback
import types
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from slotlab.studies.errors import StudyError, unknown

CODE_KEYS = ("kind", "rule", "donor", "optimizer")  # of a study, whose value may name a file

MOST_DATA = 200_000_000  # bytes
Files = tuple[tuple[str, bytes], ...]


@dataclass(frozen=True)
class UserCode:
    """It holds the source as first read, so that editing the file cannot change a running study."""

    path: Path
    name: str
    source: bytes
    data: Files = ()  # that the study names, by their paths from its folder
    neighbours: Files = ()  # that it imports, once it is packed

    @staticmethod
    def read(reference: str, folder: Path) -> "UserCode":
        file, colon, name = reference.rpartition(":")
        if not colon or not file.endswith(".py"):
            raise StudyError(
                f"{reference!r} should name a file and what it defines, as in my_cell.py:Cell."
            )
        return UserCode.of(folder / Path(file).expanduser(), name)

    @staticmethod
    def of(path: Path, name: str) -> "UserCode":
        try:
            return UserCode(path := path.resolve(), name, path.read_bytes())
        except OSError as error:
            raise StudyError(f"cannot read {path}: {error.strerror}.") from None

    def definitions(self) -> dict[str, Any]:
        """The classes and functions that its file has."""
        with blamed(self):
            module, _ = _executed(self.path, self.source)
        kinds = type | types.FunctionType
        return {name: value for name, value in vars(module).items() if isinstance(value, kinds)}

    def load(self) -> Any:
        if self.name not in (found := self.definitions()):
            raise unknown("name", self.name, found, f"{self.path.name}:")
        return found[self.name]

    def files(self) -> dict[str, bytes]:
        """The file, the neighbours that it imports and its data, by their paths from its folder."""
        neighbours = _executed(self.path, self.source)[1]
        return {self.path.name: self.source} | neighbours | dict(self.data)

    def packed(self) -> "UserCode":
        return replace(self, neighbours=tuple(_executed(self.path, self.source)[1].items()))

    def unpacked(self, scratch: Path) -> "UserCode":
        """On a worker, it runs from its own folder if that is there, and otherwise from a copy."""
        files = {self.path.name: self.source} | dict(self.neighbours) | dict(self.data)
        with contextlib.suppress(OSError):
            if all((self.path.parent / name).read_bytes() == own for name, own in files.items()):
                return self
        home = scratch / hashlib.sha256(pickle.dumps((self.path, files))).hexdigest()[:16]
        for name, content in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(content)
        return replace(self, path=home / self.path.name)


@contextlib.contextmanager
def blamed(*suspects: UserCode | None, beside: UserCode | None = None) -> Iterator[None]:
    """Turn an exception into a message that shows the user's own line.

    Code that only runs `beside` the suspects is not blamed unless the line is its own.
    """
    classes = [suspect for suspect in suspects if suspect]
    try:
        yield
    except Exception as error:
        folders = {each.path.parent for each in (*classes, beside) if each}
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent in folders]
        if isinstance(error, StudyError) or not (classes or own):
            raise
        where = " or ".join(f"{each.path.name}:{each.name}".removesuffix(":") for each in classes)
        if own:
            where = f"{Path(own[-1].filename).name}, line {own[-1].lineno} ({own[-1].line})"
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        raise StudyError(f"{where}: {kind}{error}") from error


def with_data(classes: Iterable[UserCode], names: Sequence[str], folder: Path) -> list[UserCode]:
    """Each class, with those of the files that lie in its folder or below."""
    classes, files = list(dict.fromkeys(classes)), dict[Path, bytes]()
    for path in ((folder / Path(name).expanduser()).resolve() for name in names):
        if not any(path.is_relative_to(own.path.parent) for own in classes):
            raise StudyError(f"files: {path} is not in the folder of a model or a rule of yours.")
        try:
            if path.stat().st_size + sum(map(len, files.values())) > MOST_DATA:
                raise StudyError(f"files: they pass the limit of {MOST_DATA // 10**6} MB.")
            files[path] = path.read_bytes()
        except OSError as error:
            raise StudyError(f"files: cannot read {path}: {error.strerror}.") from None

    def data(home: Path) -> Files:
        inside = (path for path in files if path.is_relative_to(home))
        return tuple((path.relative_to(home).as_posix(), files[path]) for path in inside)

    return [replace(own, data=data(own.path.parent)) for own in classes]


def forget_loaded() -> None:
    """Make the next load read its neighbours afresh, since they may have been edited."""
    _executed.cache_clear()


def is_reference(kind: Any) -> bool:
    return isinstance(kind, str) and (":" in kind or kind.lower().endswith((".py", ".toml")))


@functools.lru_cache(maxsize=64)
def _executed(path: Path, source: bytes) -> tuple[types.ModuleType, dict[str, bytes]]:
    module = types.ModuleType(
        "slotlab_user_" + hashlib.sha256(bytes(path) + source).hexdigest()[:12]
    )
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # An error shows the line that ran, even if the file has since changed or is on another machine.
    lines = source.decode(errors="replace").splitlines(keepends=True)
    linecache.cache[str(path)] = len(source), None, lines, str(path)
    before, neighbours = dict(sys.modules), {}
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    finally:
        sys.path.remove(str(path.parent))
        for name in sorted(sys.modules.keys() - before.keys()):
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            own = path.parent.joinpath(*name.split("."))
            if file in (own.with_suffix(".py"), own / "__init__.py"):
                neighbours[file.relative_to(path.parent).as_posix()] = file.read_bytes()
                del sys.modules[name]  # another study's neighbour may have the same name
    return module, neighbours
