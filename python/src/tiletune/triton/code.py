"""What a function's code says and refers to, found quickly enough for a program that is serving."""

import contextlib
import dis
import inspect
import linecache
import re
import sys
import textwrap
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from tiletune.kernels.constants import compiled_function, constant_text, names_in
from tiletune.triton.points import digest

_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
# Since Python 3.11, the lowest bit of that instruction's argument is a flag.
_FLAG_BITS = int(sys.version_info >= (3, 11))
# The options of `triton.jit` that change the compiled code.
_OPTIONS = (
    *("do_not_specialize", "do_not_specialize_on_alignment"),
    *("debug", "noinline", "bishengir_option"),
)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def lines_of(code: CodeType) -> str:
    last = max(line or 0 for inner in codes_in(code) for _, _, line in inner.co_lines())
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 : last]
    return "".join(lines)


def globals_of(function: FunctionType) -> dict[str, Any]:
    """The globals that a function reads. `dis` would take many milliseconds for a kernel."""
    names = set()
    for code in codes_in(function.__code__):
        high = 0
        for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
            if operation == _LOAD_GLOBAL:
                names.add(code.co_names[(high | low) >> _FLAG_BITS])
            high = (high | low) << 8 if operation == dis.EXTENDED_ARG else 0
    return {
        name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())
    }


def closure_of(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    return found


def is_tritons(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "triton"


def jit_of(kernel: Any) -> Any:
    """What `triton.jit` made, beneath a kernel's tuners, heuristics and other wrappers."""
    while not isinstance(kernel.fn, FunctionType):
        kernel = kernel.fn
    return kernel


def let_interpreter_see_closure(jit: Any) -> None:
    """Triton's interpreter runs a function's text among its globals, and so loses its closure."""
    function = jit.fn
    if hasattr(jit, "rewriter") and function.__closure__:
        # The interpreter's arithmetic fails with a constexpr to the left of a tensor.
        values = {name: getattr(v, "value", v) for name, v in closure_of(function).items()}
        namespace = {**function.__globals__, **values}
        jit.rewriter.fn = FunctionType(function.__code__, namespace, closure=function.__closure__)


def options_of(jit: Any) -> dict[str, Any]:
    return {name: value for name in _OPTIONS if (value := getattr(jit, name, None))}


def source_of(jit: Any) -> str:
    """Without its decorators, which hold the list of configs."""
    text = getattr(jit, "src", None) or textwrap.dedent(inspect.getsource(jit.fn))
    start = re.search(r"^def\s", text, re.MULTILINE)
    return str(text[start.start() if start else 0 :])


def _referenced(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, value in {**globals_of(function), **closure_of(function)}.items():
        yield name, value
        if isinstance(value, ModuleType) and not is_tritons(value.__name__):
            inner = sorted(vars(value).keys() & set(names_in(function.__code__)))
            yield from ((f"{name}.{attribute}", vars(value)[attribute]) for attribute in inner)
    yield "defaults", function.__defaults__


def code_digest(root: Any) -> str:
    """Follows the text of a Triton function, those that it calls, and their constants."""
    texts, pending, seen = [], [root], set()
    while pending:
        jit = jit_of(pending.pop())
        if id(jit) in seen:
            continue
        seen.add(id(jit))
        texts += [source_of(jit), repr(options_of(jit))]
        for name, value in _referenced(jit.fn):
            function = compiled_function(value)
            if function is not None and not is_tritons(function.__module__):
                pending.append(value)
            named = function or value
            is_named = isinstance(named, FunctionType | ModuleType | type)
            texts.append(f"{name}={named.__name__ if is_named else constant_text(value)}")
    return digest(repr(texts))
