"""What tells one sampler from another, in a form that is the same in every process.

A function is its code, and all that it refers to: defaults, closure, globals and the user's other
functions. What an installed library refers to is known by its version. Pickling would not do: it
stores a module's functions by name, and others with their line numbers.
"""

from __future__ import annotations

import dis
import hashlib
import importlib.util
import inspect
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from bayesgauge.methods.registry import Method
from bayesgauge.support.provenance import versions

# A digest of each part of a sampler, by a path that leads to it.
type Identity = dict[str, str]

_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, np.generic, np.dtype)
_DEEPEST_PATH, _MOST_MEMBERS = 8, 256  # what is deeper or larger is digested as one part
_OF_EVERY_CLASS = ("__dict__", "__weakref__", "__doc__", "__firstlineno__", "_abc_impl")
_ANY = ""  # in place of a digest
_OF_PICKLING = ("__slotnames__",)  # copyreg leaves it on a class


def identify(method: Method) -> Identity:
    if method.is_built_in:
        return {method.name: _digest(_version(method.name))} | versions()  # as "emcee", a package
    try:
        return dict(_Walk().parts("", method.function, 0))
    except RecursionError:  # It cannot be recognised, so it is never taken for an earlier one.
        return {"": uuid.uuid4().hex}


def unchanged(before: Identity, after: Identity) -> Identity:
    """Blank what a sampler changes by running, such as a count of its calls: that is no setting."""
    return {
        path: digest if before.get(path) == after.get(path) else _ANY
        for path, digest in (after | before).items()
    }


def is_same(stored: Identity, now: Identity) -> bool:
    return all(stored.get(path) in (now.get(path), _ANY) for path in stored | now)


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[int, object] = {}  # holding each keeps its id from being used again

    def parts(self, path: str, value: object, depth: int) -> Iterator[tuple[str, str]]:
        if not isinstance(value, (*_PLAIN, tuple, frozenset, CodeType)):
            if id(value) in self._seen:
                yield path, _digest(("seen", type(value).__name__, getattr(value, "__name__", "")))
                return
            self._seen[id(value)] = value
        summary, members = _contents(value)
        below = (
            part
            for name, member in members.items()
            for part in self.parts(f"{path}/{name}", member, depth + 1)
        )
        is_small = depth < _DEEPEST_PATH and len(members) <= _MOST_MEMBERS
        if is_small and not isinstance(value, list | CodeType):
            yield path, _digest((summary, list(members)))
            yield from below
        else:
            yield path, _digest((summary, list(below)))


def _contents(value: object) -> tuple[object, Mapping[str, object]]:
    """Return what describes ``value`` itself, and the values that it holds."""
    match value:
        case _ if isinstance(value, _PLAIN):
            return value, {}
        case np.ndarray() if not value.dtype.hasobject:
            return (value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()), {}
        case list() | tuple():
            return "sequence", {str(index): each for index, each in enumerate(value)}
        case set() | frozenset():
            return sorted(_digest(list(_Walk().parts("", each, 0))) for each in value), {}
        case dict():
            return "dict", {_key(key): each for key, each in value.items()}
        case CodeType():
            names = value.co_names, value.co_varnames, value.co_exceptiontable
            return (value.co_code, names), {"constants": value.co_consts}
        case FunctionType():
            return _of_function(value)
        case MethodType():
            return "method", {"function": value.__func__, "self": value.__self__}
        case partial():
            return "partial", {"function": value.func, "args": value.args, **value.keywords}
        case staticmethod() | classmethod():
            return "method", {"function": value.__func__}
        case property():
            return "property", {"function": value.fget}
        case ModuleType():
            return _of_module(value.__name__), {}
        case type() if _is_installed(value.__module__):
            return (value.__qualname__, _of_module(value.__module__)), {}
        case type():
            skipped = (*_OF_EVERY_CLASS, *_OF_PICKLING)
            own = {name: each for name, each in vars(value).items() if name not in skipped}
            return "class", own | {"bases": value.__bases__}
    wrapped = getattr(value, "__dict__", {}).get("__wrapped__")
    if wrapped and _is_installed(type(value).__module__):  # by numba, JAX or a cache
        return type(value).__name__, {"wrapped": wrapped}
    with suppress(Exception):  # a lock or an open file has no state to compare
        if isinstance(reduced := value.__reduce_ex__(4), str):
            return reduced, {}
        members = [list(each) if isinstance(each, Iterator) else each for each in reduced[1:]]
        return "object", {"type": type(value)} | {str(i): each for i, each in enumerate(members)}
    return type(value).__name__, {}


def _of_function(function: FunctionType) -> tuple[object, Mapping[str, object]]:
    defaults = function.__defaults__, function.__kwdefaults__
    members: dict[str, object] = {"its code": function.__code__, "its defaults": defaults}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a cell that is not yet filled
            members[f"closure {name}"] = cell.cell_contents
    members |= {f"attribute {name}": each for name, each in vars(function).items()}
    # A decorator copies __module__, but the globals are always those of the code.
    if _is_installed(module := function.__globals__.get("__name__", "")):
        return (function.__qualname__, _of_module(module)), members
    steps = list(_instructions(function.__code__))
    names = dict.fromkeys(step.argval for step in steps if step.opcode in dis.hasname)
    imports = [_of_module(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    members |= {name: function.__globals__.get(name) for name in names if name in loaded}
    for name, each in list(members.items()):
        if isinstance(each, ModuleType) and not _is_installed(each.__name__):
            used = {
                attribute: vars(each)[attribute] for attribute in names if attribute in vars(each)
            }
            members[name] = used
    return imports, members


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)


def _of_module(name: str) -> tuple[str, object]:
    """An installed package is known by its version, and the user's own by its source."""
    package = name.partition(".")[0]
    if _is_installed(package):
        return name, _version(package)
    files = _files(package)
    return name, [hashlib.sha256(file.read_bytes()).digest() for file in files]


@cache
def _version(package: str) -> list[str]:
    return sorted(map(version, _distributions().get(package, ())))


_distributions = cache(packages_distributions)


def _origin(package: str) -> Path | None:
    """The package's file, found without importing it."""
    if module := sys.modules.get(package):
        found = getattr(module, "__file__", None)
    else:
        spec = importlib.util.find_spec(package) if package else None
        found = spec.origin if spec and spec.has_location else None
    return Path(found) if found and Path(found).is_file() else None


def _files(package: str) -> list[Path]:
    if (origin := _origin(package)) is None:
        return []
    return sorted(origin.parent.rglob("*.py")) if origin.stem == "__init__" else [origin]


def _is_installed(module: str) -> bool:
    package = module.partition(".")[0]
    if package in ("bayesgauge", "bayesgauge_models"):
        return True
    if package == "__main__" or (origin := _origin(package)) is None:
        return package in sys.stdlib_module_names
    folders = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    return any(origin.is_relative_to(folder) for folder in folders)


def _key(key: object) -> str:
    return repr(key) if isinstance(key, _PLAIN) else _digest(list(_Walk().parts("", key, 0)))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
