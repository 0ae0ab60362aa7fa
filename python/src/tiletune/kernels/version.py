"""A kernel's version, which follows the source that the kernel depends on.

Values count only where a compiler bakes them in, since those such as paths and counters differ from
one process to the next. Statements that the kernel does not reach can be edited without losing its
records.
"""

import ast
import contextlib
import dis
import functools
import hashlib
import importlib
import importlib.util
import linecache
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from tiletune.kernels.constants import baked_constants, triton_settings

# The frameworks that a version is named after, the most telling first.
_FRAMEWORKS = ("triton", "tilelang", "numba", "torch_npu", "torch", "numpy")

Namespace = dict[str, Any]


@dataclass
class Source:
    texts: set[str] = field(default_factory=set)
    packages: set[str] = field(default_factory=set)  # The installed ones that the texts use.

    def version(self, arrays: str, details: str) -> str:
        versions = {
            name: str(getattr(importlib.import_module(name), "__version__", "")).partition("+")[0]
            for name in sorted(self.packages | {arrays})
        }
        digest = hashlib.sha256(repr((sorted(self.texts), versions, details)).encode()).hexdigest()
        framework = next(name for name in _FRAMEWORKS if name in versions)
        return re.sub(r"[^!-~]", "", f"py-{digest[:10]}-{framework}{versions[framework]}")


@dataclass(frozen=True)
class _Statement:
    """A statement at the top level of a module."""

    node: ast.stmt
    lines: range
    text: str
    binds: frozenset[str]
    reads: frozenset[str]


def _names(code: CodeType, operations: tuple[str, ...], nested: bool) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts if nested else ():
        if isinstance(constant, CodeType):
            yield from _names(constant, operations, nested)


@functools.cache
def _parse(lines: tuple[str, ...]) -> list[_Statement]:
    statements = []
    for node in ast.parse("".join(lines)).body:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        last = node.end_lineno or first
        # A notebook's cell may await at its top level.
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        code = compile(ast.Module([node], []), "<statement>", "exec", flags, dont_inherit=True)
        statements.append(
            _Statement(
                node=node,
                lines=range(first, last + 1),
                text="".join(lines[first - 1 : last]).strip(),
                binds=frozenset(_names(code, ("STORE_NAME", "STORE_GLOBAL"), nested=False)),
                reads=frozenset(_names(code, ("LOAD_NAME", "LOAD_GLOBAL"), nested=True)),
            )
        )
    return statements


def _statements(file: str, namespace: Namespace) -> list[_Statement]:
    return _parse(tuple(linecache.getlines(file, namespace)))


def _imports(
    node: ast.stmt, name: str | None, namespace: Namespace
) -> Iterator[tuple[str, str | None]]:
    """The module, and the name within it, of each import that binds `name` (or any name)."""
    for part in ast.walk(node):
        if isinstance(part, ast.Import):
            for alias in part.names:
                if name in (None, alias.asname or alias.name.partition(".")[0]):
                    yield alias.name, None
        elif isinstance(part, ast.ImportFrom):
            relative = "." * part.level + (part.module or "")
            module = importlib.util.resolve_name(relative, namespace.get("__package__"))
            for alias in part.names:
                if name in (None, alias.asname or alias.name):
                    inner = f"{module}.{alias.name}"
                    yield (inner, None) if inner in sys.modules else (module, alias.name)


class _Reader:
    def __init__(self, home: str) -> None:
        self.source = Source()
        self._home = home.partition(".")[0]
        self._seen: set[int] = set()

    def add(self, statement: _Statement, file: str, namespace: Namespace) -> None:
        if id(statement) in self._seen:
            return
        self._seen.add(id(statement))
        self.source.texts.add(statement.text)
        parts = ast.walk(statement.node)
        attributes = {part.attr for part in parts if isinstance(part, ast.Attribute)}
        for name in statement.reads:
            self._follow(name, attributes, file, namespace)
        if not isinstance(statement.node, ast.FunctionDef | ast.ClassDef):
            return
        # A function's own imports may not have run yet, and the version must not depend on that.
        for module, inner in _imports(statement.node, None, namespace):
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
            self._enter(module, {inner} if inner else attributes)

    def _follow(self, name: str, attributes: set[str], file: str, namespace: Namespace) -> None:
        for statement in _statements(file, namespace):
            for module, _ in (
                _imports(statement.node, "*", namespace) if not statement.binds else ()
            ):
                if hasattr(sys.modules.get(module), name):
                    self._enter(module, {name})
            if name not in statement.binds:
                continue
            for module, inner in _imports(statement.node, name, namespace):
                self._enter(module, {inner} if inner else attributes)
            if not isinstance(statement.node, ast.Import | ast.ImportFrom):
                self.add(statement, file, namespace)

    def _enter(self, name: str, wanted: set[str]) -> None:
        """Follows names into a module of the user's, or notes an installed package."""
        package = name.partition(".")[0]
        if package == "tiletune" or package in sys.stdlib_module_names or name not in sys.modules:
            return
        namespace = vars(sys.modules[name])
        file = namespace.get("__file__") or ""
        is_installed = package != self._home and re.search("/(site|dist)-packages/", file)
        if package in _FRAMEWORKS or is_installed:
            self.source.packages.add(package)
        elif file.endswith(".py"):
            for inner in wanted:
                if hash((name, inner)) not in self._seen:
                    self._seen.add(hash((name, inner)))
                    self._follow(inner, set(), file, namespace)


def _binding(name: str, namespace: Namespace) -> list[ast.stmt]:
    statements = _statements(namespace.get("__file__") or "", namespace)
    return [statement.node for statement in statements if name in statement.binds]


def read_source(function: Callable[..., Any], is_compiled: bool) -> Source:
    code, namespace = function.__code__, function.__globals__
    reader = _Reader(namespace.get("__name__", ""))
    for statement in _statements(code.co_filename, namespace):
        if code.co_firstlineno in statement.lines:
            reader.add(statement, code.co_filename, namespace)
    # A function that was typed at a prompt has no source.
    if not reader.source.texts:
        reader.source.texts.add(code.co_code.hex())
    reader.source.texts |= baked_constants(function, is_compiled, _binding)
    if "triton" in reader.source.packages:
        reader.source.texts |= triton_settings()
    return reader.source
