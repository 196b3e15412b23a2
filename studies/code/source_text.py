"""Static analysis of a user's source: its imports, its data files and the names that it uses."""

import ast
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

# Libraries open these formats in native code, which an audit hook does not see.
NATIVE_FORMATS = (".arrow", ".db", ".feather", ".h5", ".hdf5", ".nc", ".parquet", ".safetensors")


def imports_in(source: bytes, package: str) -> list[str]:
    """The dotted names that `source` may import, at the top level or in a function."""
    return [name for node in _nodes(source) for name in _imports(node, package)]


def native_data_files_in(source: bytes) -> list[str]:
    values = (node.value for node in _nodes(source) if isinstance(node, ast.Constant))
    return [each for each in values if isinstance(each, str) and each.endswith(NATIVE_FORMATS)]


def names_used(entry: str, sources: Iterable[bytes]) -> set[str]:
    """The top-level names that `entry` depends on, except those that are declared `global`."""
    needs: dict[str, set[str]] = defaultdict(set)
    assigned = set[str]()
    for source in sources:
        with contextlib.suppress(SyntaxError, ValueError):
            for statement in ast.parse(source).body:
                nodes = list(ast.walk(statement))
                names = {node.id for node in nodes if isinstance(node, ast.Name)}
                names |= {node.attr for node in nodes if isinstance(node, ast.Attribute)}
                is_definition = isinstance(statement, ast.ClassDef | ast.FunctionDef)
                for node in nodes:
                    match node:
                        case ast.Global():
                            assigned.update(node.names)
                        case ast.alias(name=imported, asname=str(name)):
                            needs[name].add(imported)
                        case ast.ClassDef(name=name) | ast.FunctionDef(name=name) if (
                            node is statement or not is_definition
                        ):
                            needs[name] |= names
                        case ast.Name(id=name, ctx=ast.Store()) if not is_definition:
                            needs[name] |= names
    used = [entry]
    for name in used:
        used += needs[name].difference(used)
    return set(used) - assigned


def _nodes(source: bytes) -> Iterator[ast.AST]:
    """Every AST node, except those under `if __name__ == '__main__'` or `if TYPE_CHECKING`."""
    try:
        pending: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError):  # reported later, if the module is imported
        return
    for node in pending:
        yield node
        test = ast.unparse(node.test) if isinstance(node, ast.If) else ""
        skipped = test == "__name__ == '__main__'" or test.endswith("TYPE_CHECKING")
        pending += node.orelse if skipped else ast.iter_child_nodes(node)  # type: ignore[attr-defined]


def _imports(node: ast.AST, package: str) -> list[str]:
    """The dotted names that a statement or a call may import."""
    match node:
        case ast.Import():
            return [alias.name for alias in node.names]
        case ast.ImportFrom():
            depth = package.count(".") + 2 - node.level if node.level else 0
            parents = package.split(".")[:depth]
            base = [part for part in (*parents, node.module) if part]
            return [".".join([*base, alias.name]) for alias in node.names]
        case ast.Call(args=[ast.Constant(value=str(name)), *_]) if name[:1].isidentifier():
            called = ast.unparse(node.func).rpartition(".")[2]
            return [name] if called in ("import_module", "__import__") else []
    return []
