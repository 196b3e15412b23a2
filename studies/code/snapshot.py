"""A user's Python file and the user modules that it imports, kept as the bytes first read.

The code runs from these bytes alone, in a private package. So it is isolated from modules that the
session imported earlier, `.pyc` files, later edits, and another study's modules of the same name.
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

from slotlab.studies.code.data_files import TRACKER_KEY, DataFiles, Digests, install_audit_hook
from slotlab.studies.code.libraries import find_module, is_library
from slotlab.studies.code.source_text import imports_in, native_data_files_in
from slotlab.tasks.recorded.generated import seeded

PACKAGE_PREFIX = "slotlab_files_"

Guard = Callable[[Path, bytes], None]  # raises if a module may not be run


class Module(NamedTuple):
    file: Path | None  # None for a namespace package
    source: bytes
    folders: tuple[Path, ...]  # a package's `__path__`; empty for a plain module


class Snapshot:
    def __init__(
        self,
        path: Path,
        source: bytes,
        guard: Guard | None,
        trained_with: Digests | None,
        seed: int = 0,
    ) -> None:
        """`seed` seeds any random numbers that are drawn at the top level of a file."""
        self.path, self.source, self.guard, self.seed = path, source, guard, seed
        self.token = secrets.token_hex(6)
        self.modules: dict[str, Module] = {}  # by import name
        self.libraries: set[str] = set()
        self.data = DataFiles(path.parent, trained_with)
        self.scratch: Path | None = None  # parent folder for a temporary copy of the files
        self._late_modules: dict[str, Module] = {}
        self._main: types.ModuleType | None = None
        self._file, self._package = path, ""
        self._is_running = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_main": None, "guard": None}

    def main(self) -> types.ModuleType:
        """The module of `path`, executed once. It reruns from a copy if its data files change."""
        if self.data.frozen and not self.data.is_intact():
            self._move_to_copy()
        if self._main is None:
            self._main = self._execute()
        return self._main

    def module(self, name: str) -> types.ModuleType:
        """The main module or one of `modules`, by import name."""
        main = self.main()
        return main if name == self.path.stem else self._import_module(name)

    def sources(self) -> dict[str, bytes]:
        """The source of the main file and of `modules`, by relative path in a copy."""
        return {self.path.name: self.source} | {
            _relative_path(name, module): module.source
            for name, module in sorted(self.modules.items())
            if module.file
        }

    def files(self) -> dict[str, bytes]:
        """`sources` and the copied data files, by relative path in a copy."""
        data = {name: copy.content for name, copy in sorted(self.data.copies.items())}
        return data | self.sources()

    def paths(self) -> set[Path]:
        """The paths under which this code appears in a traceback."""
        modules = (*self.modules.values(), *self._late_modules.values())
        return {self._file, *(module.file for module in modules if module.file)}

    def locate(self, name: str) -> Module | None:
        """The user module with this dotted name. None if it belongs to a library or is absent."""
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
            package = name if found.folders else name.rpartition(".")[0]
            self.data.roots.setdefault(folder, package.replace(".", "/"))
        return found

    def run(self, module: types.ModuleType, file: Path, source: bytes) -> None:
        """Execute `source` in `module`, with its imports and file reads tracked by this object."""
        hooks = {"__import__": self._import, TRACKER_KEY: self.data}
        vars(module).update(__builtins__=vars(builtins) | hooks, __file__=str(file))
        # So a traceback shows the line that ran, even if the file changed or is on another machine.
        lines = source.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[str(file)] = len(source), None, lines, str(file)
        was_running, self._is_running = self._is_running, True
        try:
            with contextlib.nullcontext() if was_running else _seeded(self.seed):
                exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
        finally:
            self._is_running = was_running

    def _execute(self) -> types.ModuleType:
        install_audit_hook()
        importlib.invalidate_caches()
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        suffix = secrets.token_hex(6)
        self._package = PACKAGE_PREFIX + suffix
        package, main = types.ModuleType(self._package), types.ModuleType(f"slotlab_user_{suffix}")
        package.__path__, main.__package__ = [], self._package
        _BY_PACKAGE[self._package] = self
        sys.modules.update({self._package: package, main.__name__: main})
        sys.modules[f"{self._package}.{self.path.stem}"] = main
        search_path, bytecode, before = list(sys.path), sys.dont_write_bytecode, set(sys.modules)
        # Pickles and extension modules bypass `_import`, and need the folder on `sys.path`.
        sys.path.append(str(self._file.parent))
        sys.dont_write_bytecode = True
        try:
            self.run(main, self._file, self.source)
            sys.path.remove(str(self._file.parent))
            self._collect_dependencies()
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
        """Replaces `__import__`. C code passes `fromlist=[]` and then looks in `sys.modules`."""
        top = name.partition(".")[0]
        if level == 0 and fromlist != [] and self._is_user_module(top):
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
        if not name.startswith(".") and self._is_user_module(name.partition(".")[0]):
            name = f"{self._package}.{name}"
        elif package and self._is_user_module(package.partition(".")[0]):
            package = f"{self._package}.{package}"
        return importlib.import_module(name, package)

    def _is_user_module(self, top: str) -> bool:
        if top.startswith(PACKAGE_PREFIX) or top in self.libraries:
            return False
        if top == self.path.stem:  # a circular import of the main file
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

    def _collect_dependencies(self) -> None:
        """Record now what functions will import or open later, so that it is part of the study."""
        pending = [("", Module(self.path, self.source, ()))]
        seen = set[str]()
        while pending:
            name, module = pending.pop()
            package = name if module.folders else name.rpartition(".")[0]
            for imported in imports_in(module.source, package):
                if (
                    self._is_user_module(top := imported.partition(".")[0])
                    and top != self.path.stem
                ):
                    self.locate(imported)
            for file in native_data_files_in(module.source):
                for folder in ((module.file or self.path).parent, Path.cwd()):
                    self.data.add(Path(os.path.normpath(folder / file)))
            pending += [item for item in self.modules.items() if item[0] not in seen]
            seen |= self.modules.keys()

    def _move_to_copy(self) -> None:
        copy = tempfile.TemporaryDirectory(prefix="slotlab-", dir=self.scratch)
        weakref.finalize(self, copy.cleanup)
        self.data.move_to(folder := Path(copy.name))
        for name, content in self.files().items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        for name, module in self.modules.items():
            file = folder / _relative_path(name, module)
            folders = (file.parent,) if module.folders else ()
            self.modules[name] = Module(module.file and file, module.source, folders)
        self._file, self._main = folder / self.path.name, None


_BY_PACKAGE = weakref.WeakValueDictionary[str, Snapshot]()


class _Finder:
    """Import hook that finds the modules in each snapshot's private package."""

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
    """Makes a top-level `W = torch.randn(3)` the same here, on each worker and after a reload."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(seeded(seed))
        if torch := sys.modules.get("torch"):  # imported in any process that trains
            stack.enter_context(torch.random.fork_rng([]))
            torch.default_generator.manual_seed(seed)
        yield


def _module_in(folders: Sequence[Path], name: str) -> Module | None:
    for folder in folders:
        if (file := folder / name / "__init__.py").is_file():
            return Module(file, file.read_bytes(), (file.parent,))
        if (file := folder / f"{name}.py").is_file():
            return Module(file, file.read_bytes(), ())
    namespace = tuple(folder / name for folder in folders if (folder / name).is_dir())
    return Module(None, b"", namespace) if namespace else None


def _relative_path(name: str, module: Module) -> str:
    return name.replace(".", "/") + ("/__init__.py" if module.folders else ".py")
