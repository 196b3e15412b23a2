"""A user's Python file with the modules of theirs that it imports, each as it was first read.

The code runs from these bytes alone, in a package of its own. So it cannot meet a module that the
session imported earlier, a `.pyc`, a later edit, or another study's module of the same name.
"""

import builtins
import contextlib
import importlib
import linecache
import os
import secrets
import sys
import tempfile
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any, NamedTuple

from slotlab.studies.code.data_files import WATCHER, DataFiles, Digests, watch_opens
from slotlab.studies.code.libraries import find_module, is_library
from slotlab.studies.code.source_text import imports_in, unseen_files_in
from slotlab.tasks.recorded.generated import seeded

PACKAGE = "slotlab_files_"

Guard = Callable[[Path, bytes], None]  # raises if a module may not be run


class Module(NamedTuple):
    file: Path | None  # None for a folder with no `__init__.py`
    source: bytes
    folders: tuple[Path, ...]  # of a package


class Snapshot:
    def __init__(
        self,
        path: Path,
        source: bytes,
        guard: Guard | None,
        trained_with: Digests | None,
        seed: int = 0,
    ) -> None:
        """`seed` is for random numbers that are drawn at the top level of a file."""
        self.path, self.source, self.guard, self.seed = path, source, guard, seed
        self.token = secrets.token_hex(6)
        self.modules: dict[str, Module] = {}  # by the names under which they are imported
        self.libraries: set[str] = set()
        self.data = DataFiles(path.parent, trained_with)
        self.scratch: Path | None = None  # where a copy may go
        self._late_modules: dict[str, Module] = {}
        self._main: types.ModuleType | None = None
        self._file, self._package = path, ""
        self._is_running = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_main": None, "guard": None}

    def main(self) -> types.ModuleType:
        """The named file, executed once. If its data have since changed, it moves to a copy."""
        if self.data.frozen and not self.data.is_intact():
            self._move_to_copy()
        if self._main is None:
            self._main = self._execute()
        return self._main

    def module(self, name: str) -> types.ModuleType:
        """One of `modules`, or the named file, by the name under which it is imported."""
        main = self.main()
        return main if name == self.path.stem else self._import_module(name)

    def sources(self) -> dict[str, bytes]:
        """The file and its modules, by their paths in a copy."""
        return {self.path.name: self.source} | {
            _place(name, module): module.source
            for name, module in sorted(self.modules.items())
            if module.file
        }

    def files(self) -> dict[str, bytes]:
        """Those and its data."""
        data = {name: copy.content for name, copy in sorted(self.data.copies.items())}
        return data | self.sources()

    def paths(self) -> set[Path]:
        """The files that its frames name in a traceback."""
        modules = (*self.modules.values(), *self._late_modules.values())
        return {self._file, *(module.file for module in modules if module.file)}

    def locate(self, name: str) -> Module | None:
        """The user's module of this dotted name. None if it is a library's, or absent."""
        if found := self.modules.get(name) or self._late_modules.get(name):
            return found
        if name in self.libraries or not (found := self._search(name)):
            return None
        if found.file and self.guard:
            self.guard(found.file, found.source)
        if self.data.frozen:
            self._late_modules[name] = found
            if found.file:
                self.data.add(found.file)
            return found
        self.modules[name] = found
        for folder in found.folders or (found.file.parent,) if found.file else found.folders:
            place = name if found.folders else name.rpartition(".")[0]
            self.data.roots.setdefault(folder, place.replace(".", "/"))
        return found

    def run(self, module: types.ModuleType, file: Path, source: bytes) -> None:
        """Execute a source in a module whose imports and reads come back here."""
        ours = {"__import__": self._import, WATCHER: self.data}
        vars(module).update(__builtins__=vars(builtins) | ours, __file__=str(file))
        # An error shows the line that ran, even if the file has changed or is on another machine.
        lines = source.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[str(file)] = len(source), None, lines, str(file)
        was_running, self._is_running = self._is_running, True
        try:
            with contextlib.nullcontext() if was_running else _seeded(self.seed):
                exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
        finally:
            self._is_running = was_running

    def _execute(self) -> types.ModuleType:
        watch_opens()
        importlib.invalidate_caches()
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        mark = secrets.token_hex(6)
        self._package = PACKAGE + mark
        package, main = types.ModuleType(self._package), types.ModuleType(f"slotlab_user_{mark}")
        package.__path__, main.__package__ = [], self._package
        _BY_PACKAGE[self._package] = self
        sys.modules.update({self._package: package, main.__name__: main})
        sys.modules[f"{self._package}.{self.path.stem}"] = main
        search_path, bytecode, before = list(sys.path), sys.dont_write_bytecode, set(sys.modules)
        # Pickles and compiled modules import in the ordinary way.
        sys.path.append(str(self._file.parent))
        sys.dont_write_bytecode = True
        try:
            self.run(main, self._file, self.source)
            sys.path.remove(str(self._file.parent))
            self._read_ahead()
        finally:
            sys.path[:], sys.dont_write_bytecode = search_path, bytecode
            for name in sys.modules.keys() - before:
                if name.partition(".")[0] in self.libraries:
                    continue
                beside = self._file.parent.joinpath(*name.split("."))
                file = Path(getattr(sys.modules[name], "__file__", None) or "")
                if file in (beside.with_suffix(".py"), beside / "__init__.py"):
                    del sys.modules[name]
        return main

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> types.ModuleType:
        """`__import__`. Compiled code passes an empty list, and then looks in `sys.modules`."""
        top = name.partition(".")[0]
        if level == 0 and fromlist != [] and self._is_users(top):
            module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
            return module if fromlist else sys.modules[f"{self._package}.{top}"]
        module = builtins.__import__(name, globals, locals, fromlist, level)
        if module is importlib:
            module = types.ModuleType("importlib")
            vars(module).update(
                import_module=self._import_module, __getattr__=importlib.__getattribute__
            )
        return module

    def _import_module(self, name: str, package: str | None = None) -> types.ModuleType:
        if not name.startswith(".") and self._is_users(name.partition(".")[0]):
            name = f"{self._package}.{name}"
        elif package and self._is_users(package.partition(".")[0]):
            package = f"{self._package}.{package}"
        return importlib.import_module(name, package)

    def _is_users(self, top: str) -> bool:
        if top.startswith(PACKAGE) or top in self.libraries:
            return False
        if top == self.path.stem:  # a module that imports the named file in turn
            return not ((spec := find_module(top)) and is_library(spec))
        return self.locate(top) is not None

    def _search(self, name: str) -> Module | None:
        parent, _, last = name.rpartition(".")
        if parent:
            return _module_in(package.folders, last) if (package := self.locate(parent)) else None
        if name == "slotlab" or (name in sys.stdlib_module_names and name in sys.modules):
            self.libraries.add(name)
            return None
        beside = _module_in([self.path.parent], name)
        is_beside = beside and beside.file
        spec = PathFinder.find_spec(name, [str(self.path.parent)]) if is_beside else None
        if is_beside and not (spec and is_library(spec)):
            return beside
        spec = spec or find_module(name)
        if spec is None:
            if name in sys.modules and not beside:
                raise ImportError(f"{name} has no file that a run folder could record")
            return beside
        if is_library(spec):
            self.libraries.add(name)
            return None
        folders = tuple(map(Path, spec.submodule_search_locations or ()))
        if spec.origin:
            return Module(file := Path(spec.origin).absolute(), file.read_bytes(), folders)
        return Module(None, b"", (*(beside.folders if beside else ()), *folders))

    def _read_ahead(self) -> None:
        """Read what functions will import or open later, so that it is part of the study."""
        waiting = [("", Module(self.path, self.source, ()))]
        seen = set[str]()
        while waiting:
            name, module = waiting.pop()
            package = name if module.folders else name.rpartition(".")[0]
            for imported in imports_in(module.source, package):
                if self._is_users(top := imported.partition(".")[0]) and top != self.path.stem:
                    self.locate(imported)
            for file in unseen_files_in(module.source):
                for folder in ((module.file or self.path).parent, Path.cwd()):
                    self.data.add(Path(os.path.normpath(folder / file)))
            waiting += [item for item in self.modules.items() if item[0] not in seen]
            seen |= self.modules.keys()

    def _move_to_copy(self) -> None:
        copy = tempfile.TemporaryDirectory(prefix="slotlab-", dir=self.scratch)
        weakref.finalize(self, copy.cleanup)
        self.data.move_to(home := Path(copy.name))
        for name, source in self.sources().items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(source)
        for name, module in self.modules.items():
            file = home / _place(name, module)
            folders = (file.parent,) if module.folders else ()
            self.modules[name] = Module(module.file and file, module.source, folders)
        self._file, self._main = home / self.path.name, None


_BY_PACKAGE = weakref.WeakValueDictionary[str, Snapshot]()


class _Finder:
    """Serves the modules of each snapshot's package."""

    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if (snapshot := _BY_PACKAGE.get(package)) is None:
            return None
        if (module := snapshot.locate(name)) is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=fullname)
        loader = _Loader(fullname, snapshot, module) if module.file else None
        spec = ModuleSpec(fullname, loader, origin=loader.path if loader else None)
        spec.submodule_search_locations = list(map(str, module.folders)) or None
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, fullname: str, snapshot: Snapshot, module: Module) -> None:
        super().__init__(fullname, str(module.file))
        self.snapshot, self.source = snapshot, module.source

    def exec_module(self, module: types.ModuleType) -> None:
        self.snapshot.run(module, Path(self.path), self.source)


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """So `W = torch.randn(3)` at a file's top is the same here, on each worker and in a reload."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(seeded(seed))
        if torch := sys.modules.get("torch"):  # it is, wherever anything is trained
            stack.enter_context(torch.random.fork_rng([]))
            torch.default_generator.manual_seed(seed)
        yield


def _module_in(folders: Sequence[Path], name: str) -> Module | None:
    for folder in folders:
        if (file := folder / name / "__init__.py").is_file():
            return Module(file, file.read_bytes(), (file.parent,))
        if (file := folder / f"{name}.py").is_file():
            return Module(file, file.read_bytes(), ())
    bare = tuple(folder / name for folder in folders if (folder / name).is_dir())
    return Module(None, b"", bare) if bare else None


def _place(name: str, module: Module) -> str:
    return name.replace(".", "/") + ("/__init__.py" if module.folders else ".py")
