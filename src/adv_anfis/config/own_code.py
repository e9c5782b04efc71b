"""The files of the user's own that a `_target_` rests on."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

LIBRARIES = [
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
    str(Path(__file__).parents[1]),
]


def is_own(path: Path) -> bool:
    return not any(path.resolve().is_relative_to(Path(folder).resolve()) for folder in LIBRARIES)


def _imported_names(path: Path, package: str) -> Iterator[str]:
    """Also those inside functions. `from a import b` gives `a` and `a.b`, since `b` may be a module."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                above = package.rsplit(".", node.level - 1)[0] if node.level else None
                module = ".".join(filter(None, (above, node.module)))
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
            case ast.Call(ast.Attribute(attr="import_module") | ast.Name("import_module"), [ast.Constant(str(name))]):
                yield name


def _spec(name: str) -> ModuleSpec | None:
    """Without importing the packages above it."""
    above, _, last = name.rpartition(".")
    if not above:
        return (
            getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name) if last else None
        )
    locations = (parent := _spec(above)) and parent.submodule_search_locations
    return PathFinder.find_spec(last, list(locations)) if locations else None


def own_modules(start: str) -> dict[str, Path]:
    """The module `start` and whatever it imports, however indirectly, but for installed libraries."""
    found: dict[str, Path] = {}
    waiting, seen = [start], {start}
    while waiting:
        spec = _spec(name := waiting.pop())
        if spec and spec.origin and (path := Path(spec.origin)).is_file() and is_own(path):
            found[name] = path
            package = name if spec.submodule_search_locations else name.rpartition(".")[0]
            imported = set(_imported_names(path, package)) if path.suffix == ".py" else set()
            waiting += imported - seen
            seen |= imported
    return found
