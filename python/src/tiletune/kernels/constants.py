"""The values that Triton or Numba bake into a kernel's compiled code, beyond what its text says."""

import ast
import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from tiletune.devices.npu import Npu

# These never change what a compiled kernel computes, and programs set them at different times.
_HARMLESS_VARIABLES = ("TRITON_INTERPRET",)

# Gives the statements that bind a name at the top level of a module, from that module's globals.
Statements = Callable[[str, dict[str, Any]], list[ast.stmt]]


def compiled_function(value: object) -> FunctionType | None:
    """The function that was written, if the value is one that is compiled just in time."""
    is_compiled = any(t.__module__.startswith(("triton.", "numba.")) for t in type(value).__mro__)
    while is_compiled and not isinstance(value, FunctionType | None):
        value = getattr(value, "py_func", None) or getattr(value, "fn", None)
    return value if is_compiled and isinstance(value, FunctionType) else None


def _is_users(namespace: dict[str, Any]) -> bool:
    """An installed package is known by its version, so its modules are not followed."""
    package = namespace.get("__name__", "").partition(".")[0]
    is_installed = "-packages/" in (namespace.get("__file__") or "")
    return not is_installed and package not in (*sys.stdlib_module_names, "tiletune")


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def constant_text(value: Any) -> str | None:
    """Text for a constant that is the same in every process, or None for any other value."""
    if type(value).__name__ == "constexpr":
        value = value.value
    if isinstance(value, tuple):
        return repr([constant_text(item) for item in value])
    if type(value).__name__ == "dtype":
        return str(value)
    return repr(value) if isinstance(value, int | float | str) else None


def _is_spelt_out(text: str, statements: list[ast.stmt]) -> bool:
    """Whether a global's only statement has its value as a literal, perhaps within a constexpr."""
    node = getattr(statements[0], "value", None) if len(statements) == 1 else None
    if isinstance(node, ast.Call) and len(node.args) == 1:
        node = node.args[0]
    with contextlib.suppress(ValueError):
        return node is not None and constant_text(ast.literal_eval(node)) == text
    return False


def _referenced(function: FunctionType) -> Iterator[tuple[str, Any, dict[str, Any] | None]]:
    """The names and values that a function refers to. A global comes with its module's globals."""
    names = sorted(set(names_in(function.__code__)))
    for name in names:
        value = function.__globals__.get(name)
        yield name, value, function.__globals__
        if isinstance(value, ModuleType) and _is_users(vars(value)):
            yield from ((inner, vars(value).get(inner), vars(value)) for inner in names)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            yield name, cell.cell_contents, None


def baked_constants(
    root: Callable[..., Any], is_compiled: bool, statements: Statements
) -> set[str]:
    """Follows the functions that `root` refers to, and notes the constants of the compiled ones."""
    found: set[str] = set()
    pending, seen = [(root, is_compiled)], set()
    while pending:
        function, is_baked = item = pending.pop()
        if item in seen or not isinstance(function, FunctionType):
            continue
        seen.add(item)
        for name, value, namespace in _referenced(function):
            inner = compiled_function(value) or value
            if isinstance(inner, FunctionType):
                if inner.__globals__ is function.__globals__ or _is_users(inner.__globals__):
                    pending.append((inner, is_baked or inner is not value))
                continue
            text = constant_text(value) if is_baked else None
            if text and not (namespace and _is_spelt_out(text, statements(name, namespace))):
                found.add(f"{name}={text}")
    return found


def triton_variables() -> dict[str, str]:
    """The environment's variables that Triton itself puts into the keys of compiled kernels."""
    variables = importlib.import_module("triton._C.libtriton").get_cache_invalidating_env_vars()
    return {name: value for name, value in variables.items() if name not in _HARMLESS_VARIABLES}


def triton_settings() -> set[str]:
    """All that changes what Triton compiles, beyond the source and Triton's own version."""
    settings = {**triton_variables(), **Npu.toolchain()}
    return {f"{name}={value}" for name, value in settings.items()}
