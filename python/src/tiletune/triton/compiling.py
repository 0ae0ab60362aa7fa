"""Gives `torch.compile` the drop-in's config.

Dynamo never calls a tuner's `run`, but it does trace its `early_config_prune`.
"""

import contextlib
import threading
from collections.abc import Callable, Mapping
from typing import Any

from tiletune.triton.chooser import Chooser

# Every chooser, so that traced code can name one by a constant.
_choosers: list[Chooser] = []


class _Traced(threading.local):
    """The arguments of the launch that is being traced: constants, symbols and fake tensors."""

    def __init__(self) -> None:
        self.arguments: dict[str, Any] = {}


_traced = _Traced()


def _note_argument(context: Any) -> None:
    name, value = context.get_local("name").as_python_constant(), context.get_local("value")
    _traced.arguments[name] = None
    with contextlib.suppress(NotImplementedError, AttributeError, KeyError):
        is_constant = value.is_python_constant()
        _traced.arguments[name] = value.as_python_constant() if is_constant else value.as_fake()


def _pinned_place(number: int, positional: int) -> int:
    import torch

    chooser, arguments = _choosers[number], _traced.arguments
    _traced.arguments = {}
    items = list(arguments.items())
    # Pruning sees the symbols, so the graph is guarded by the author's rule.
    call = chooser.call_of([value for _, value in items[:positional]], dict(items[positional:]))
    symbols = {k: v.node.hint for k, v in items if isinstance(v, torch.SymInt)}
    call.named.update(symbols)
    known: list[Any] = []
    # A graph with a symbolic key serves sizes that no launch has checked.
    if call.has_choice and (call.has_pruning or symbols.keys().isdisjoint(chooser.kernel.keys)):
        stored, borrowed = chooser.listed_answers(call)
        known = stored + borrowed
        call.count(is_served=bool(stored))
    settings = [config.all_kwargs() for config in chooser.tuner.configs]
    ranked = (config.all_kwargs() for config in [*known, *call.configs])
    return next((settings.index(own) for own in ranked if own in settings), 0)


# torch.compiler.assume_constant_result does only this, but would first import all of Dynamo.
_pinned_place._dynamo_marked_constant = True  # type: ignore[attr-defined]


def make_pin(chooser: Chooser) -> Callable[..., list[Any]]:
    number = len(_choosers)
    _choosers.append(chooser)

    def pin(configs: list[Any], named_args: Mapping[str, Any], **kwargs: Any) -> list[Any]:
        from torch._dynamo.comptime import comptime

        for name, value in {**named_args, **kwargs}.items():  # noqa: B007
            comptime(_note_argument)
        return [configs[_pinned_place(number, len(named_args))]]

    return pin
