"""The replacement for Triton's Autotuner."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from triton.runtime import autotuner, driver

from tiletune.kernels.kernel import checked_knobs
from tiletune.kernels.version import read_source
from tiletune.triton import session
from tiletune.triton.call import Call
from tiletune.triton.chooser import Chooser
from tiletune.triton.code import let_interpreter_see_closure
from tiletune.triton.compiling import make_pin
from tiletune.triton.configs import call_of
from tiletune.triton.kernel import TritonKernel
from tiletune.triton.points import points_of


class DropInKernel(TritonKernel):
    """Its owner has chosen it, so it goes by its bare name, and its version follows its configs."""

    def __init__(self, tuner: Any) -> None:
        super().__init__(tuner, tuner.keys)
        self.name = self.function.__name__
        let_interpreter_see_closure(self.jit)
        self.listed = points_of([config.all_kwargs() for config in tuner.configs])
        names = self.listed[0]
        self._knobs = checked_knobs({name: [p[name] for p in self.listed] for name in names})

    @functools.cached_property
    def version(self) -> str:
        details = repr((self._knobs, self.listed, []))
        return read_source(self.function, is_compiled=True).version("torch", details)


class _DropInChooser(Chooser):
    def call_of(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        return call_of(self.kernel, self.tuner.tritons_own(), args, kwargs)


def _drivers_bench(*args: Any, **kwargs: Any) -> Any:
    """Without a do_bench, Triton 3.2 would need a device as soon as a kernel is declared."""
    return driver.active.get_benchmarker()(*args, **kwargs)


class Autotuner(autotuner.Autotuner):  # type: ignore[misc]
    """Launches the best known config, and never benchmarks."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"do_bench": _drivers_bench, **kwargs})
        # Triton's own tuner keeps the user's pruning, since this one's is replaced by the pin.
        self.own = autotuner.Autotuner.__new__(autotuner.Autotuner)
        vars(self.own).update(vars(self))
        self.own_bench = kwargs.get("do_bench")
        self.kernel = DropInKernel(self)
        self.tiletune = _DropInChooser(self, self.kernel, self.cache)
        self.early_config_prune = make_pin(self.tiletune)
        self.perf_model = None

    def tritons_own(self) -> Any:
        own = copy.copy(self.own)
        own.configs, own.own_bench = self.configs, self.own_bench
        return own

    def prune_configs(self, kwargs: Mapping[str, Any]) -> list[Any]:
        return self.tiletune.call_of(list(self.nargs.values()), dict(kwargs)).configs

    def run(self, *args: Any, **kwargs: Any) -> Any:
        if session.active and not kwargs.get("warmup") and (tuning := session.current()):
            tuning.meet(self.tiletune, args, kwargs)
        return self.tiletune.run(args, kwargs)


def autotune(
    configs: Sequence[Any],
    key: Sequence[str] | Mapping[str, str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
    *,
    hints: Mapping[str, Any] | None = None,
    auto_profile_dir: str | None = None,
) -> Callable[[Any], Autotuner]:
    """`triton.autotune`, argument for argument. docs/triton.md says what each does here."""
    options = {
        "pre_hook": pre_hook,
        "post_hook": post_hook,
        "prune_configs_by": prune_configs_by,
        "warmup": warmup,
        "rep": rep,
        "use_cuda_graph": use_cuda_graph,
        "do_bench": do_bench,
        "cache_results": cache_results,
    }
    # Triton-Ascend 3.2 lacks the last of these, and only Triton-Ascend has hints.
    accepted = inspect.signature(autotuner.autotune).parameters
    given = {name: value for name, value in options.items() if value and name in accepted}
    resets = {"reset_to_zero": reset_to_zero, "restore_value": restore_value}
    names = list(key.values() if isinstance(key, Mapping) else key)

    def decorate(function: Any) -> Autotuner:
        tuner = Autotuner(function, function.arg_names, list(configs), names, **resets, **given)
        if hints and "hints" in accepted:
            tuner.own = autotuner.autotune(list(configs), names, hints, **resets, **given)(function)
        return tuner

    return decorate
