"""Puts `tiletune run` before the `run` of Triton's classes, and of every library's subclasses.

An object's `tiletune` attribute has what serves it, or False if it is to be left alone.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

from tiletune.kernels import serving
from tiletune.triton.call import warn_once
from tiletune.triton.chooser import LibraryChooser, SubclassChooser, unhooked
from tiletune.triton.plain import PlainKernel

Run = Callable[..., Any]


def _attach(owner: Any, make: Callable[[], object]) -> Any:
    try:
        owner.tiletune = make()
    except Exception as error:
        warn_once(f"a {type(owner).__name__} runs as it is, because of {error!r}")
        owner.tiletune = False
    return owner.tiletune


def _new_chooser(tuner: Any) -> Any:
    # Of the hooked methods that a launch passes, the first one chooses.
    runs = (vars(kind).get("run") for kind in type(tuner).__mro__)
    make = next(filter(None, (getattr(run, "make_chooser", None) for run in runs)), None)
    return make is not None and _attach(tuner, lambda: make(tuner))


def _hide_from_dynamo(run: Run) -> Run:
    """Dynamo would compile these frames, where a launch runs eagerly within `torch.compile`."""
    with contextlib.suppress(KeyError, AttributeError):
        frames = sys.modules["torch"]._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(run.__code__, frames._FrameExecStrategy(skip, skip))
    return run


def _hook_tuner(kind: Any, chooser_kind: type[LibraryChooser]) -> None:
    own_run = kind.run

    @functools.wraps(own_run)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        chooser = self.__dict__.get("tiletune")
        if chooser is None or (chooser and chooser.tuner is not self):
            chooser = _new_chooser(self)
        if chooser and chooser.own_run is own_run:
            return chooser.run(args, kwargs)
        return own_run(self, *args, **kwargs)

    run.make_chooser = lambda tuner: chooser_kind(tuner, own_run)  # type: ignore[attr-defined]
    kind.run = _hide_from_dynamo(run)


def _hooked_plain(own_run: Run) -> Run:
    @functools.wraps(own_run)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        plain = self.__dict__.get("tiletune")
        if plain is None:
            plain = _attach(self, lambda: PlainKernel(self))
        return plain.run(own_run, args, kwargs) if plain else own_run(self, *args, **kwargs)

    unhooked[run] = own_run
    return _hide_from_dynamo(run)


def _hook_entry(kind: Any) -> None:
    """A `libentry` reuses a compiled kernel for sizes that an exact answer was not checked on."""
    own_run = kind.run

    @functools.wraps(own_run)
    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = list(map(len, self.kernel_cache))
        result = own_run(self, *args, **kwargs)
        if before == list(map(len, self.kernel_cache)):
            return result
        inner = self.fn
        while inner is not None and not getattr(inner, "tiletune", None):
            inner = getattr(inner, "fn", None)
        if inner is not None and inner.tiletune.launched_exact:
            for cache, size in zip(self.kernel_cache, before, strict=True):
                while len(cache) > size:
                    cache.popitem()
        return result

    kind.run = run


def _hook_subclass(kind: Any) -> None:
    from triton.runtime.autotuner import Autotuner

    run = vars(kind).get("run")
    if run is None or kind.__module__.startswith("tiletune."):
        return
    names = getattr(getattr(run, "__code__", None), "co_names", ())
    if kind.__name__ == "LibEntry":
        _hook_entry(kind)
    elif kind is Autotuner:
        _hook_tuner(kind, LibraryChooser)
    elif issubclass(kind, Autotuner) and ("super" not in names or "_bench" in names):
        _hook_tuner(kind, SubclassChooser)


def _hook_interpreter(kind: Any) -> None:
    if "run" in vars(kind):
        kind.run = _hooked_plain(kind.run)
        return
    # In Triton 3.2 each interpreted function has a `run` of its own, which subscripting passes by.
    own_init = kind.__init__

    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        own_init(self, *args, **kwargs)
        own_run = self.run
        self.run = functools.partial(_hooked_plain(lambda _, *a, **k: own_run(*a, **k)), self)

    kind.__init__ = init
    kind.__getitem__ = lambda self, grid: functools.partial(self.run, grid=grid, warmup=False)


def install(module: str) -> None:
    """Hooks a module that has just been imported."""
    if module != "triton":
        _hook_interpreter(sys.modules[module].InterpretedFunction)
        return
    from triton.runtime.jit import JITFunction, KernelInterface

    JITFunction.run = _hooked_plain(JITFunction.run)
    pending = [KernelInterface]
    seen: set[type] = set()
    while pending:
        for kind in set(pending.pop().__subclasses__()) - seen:
            seen.add(kind)
            pending.append(kind)
            _hook_subclass(kind)

    def init_subclass(kind: Any, /, **kwargs: Any) -> None:
        super(KernelInterface, kind).__init_subclass__(**kwargs)
        _hook_subclass(kind)

    KernelInterface.__init_subclass__ = classmethod(init_subclass)
    # A bundle is read now, so that no launch waits for it.
    serving.store()
