"""The replacement for Triton's Autotuner."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from triton.runtime import autotuner

from tiletune.kernels import serving
from tiletune.store import log
from tiletune.triton import session
from tiletune.triton.kernel import ALIGNMENT, AutotunedKernel

# Every tuner, so that traced code can name one by a constant.
_tuners: list["Autotuner"] = []


def _pinned_index(
    number: int, positional: int, described: tuple[tuple[str, bool, Any], ...]
) -> int:
    """The place of the best known config, for a call whose tensors are given by their layouts."""
    arguments = {}
    for name, is_tensor, value in described:
        if is_tensor:
            shape, strides, dtype = value
            value = torch.empty_strided(shape, strides, dtype=dtype, device="meta")
        arguments[name] = value
    tuner = _tuners[number]
    kwargs = dict(list(arguments.items())[positional:])
    best = tuner.ranked_configs(list(arguments.values())[:positional], kwargs)[0]
    return tuner.index_of(best) or 0


# torch.compiler.assume_constant_result does only this, but would first import all of Dynamo.
_pinned_index._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _make_pin(number: int) -> Callable[..., list[Any]]:
    """torch.compile never calls a tuner's `run`, but it does trace its `early_config_prune`."""

    def pin(configs: list[Any], named_args: Mapping[str, Any], **kwargs: Any) -> list[Any]:
        described = []
        for name, value in {**named_args, **kwargs}.items():
            if isinstance(value, torch.Tensor):
                layout = (tuple(value.shape), value.stride(), value.dtype)
                described.append((name, True, layout))
            else:
                described.append((name, False, value))
        return [configs[_pinned_index(number, len(named_args), tuple(described))]]

    return pin


class Autotuner(autotuner.Autotuner):  # type: ignore[misc]
    """Launches the best known config, and never benchmarks."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Triton's own tuner keeps the user's pruning, since this one's is replaced by the pin.
        self._pruner = autotuner.Autotuner.__new__(autotuner.Autotuner)
        vars(self._pruner).update(vars(self))
        self.own_bench = kwargs.get("do_bench")
        self.early_config_prune = _make_pin(len(_tuners))
        self.perf_model = None
        _tuners.append(self)
        self.kernel = AutotunedKernel(self, self._pruner.early_config_prune is not None)
        serving.choices.append(self.cache)

    def _prune(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        pruner = copy.copy(self._pruner)
        pruner.nargs = dict(zip(self.arg_names, args, strict=False))
        return list(pruner.prune_configs(dict(kwargs)))

    def prune_configs(self, kwargs: Mapping[str, Any]) -> list[Any]:
        return self._prune(list(self.nargs.values()), kwargs)

    def index_of(self, config: Any) -> int | None:
        """A config's place in `configs`. Pruning may have returned a copy, or a new one."""
        places = [index for index, own in enumerate(self.configs) if own is config]
        settings = config.all_kwargs()
        equal = (index for index, own in enumerate(self.configs) if own.all_kwargs() == settings)
        return places[0] if places else next(equal, None)

    def ranked_configs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The configs that pruning leaves for a call, with the best known first."""
        if len(self.configs) == 1:
            return list(self.configs)
        pruned = self._prune(args, kwargs)
        allowed = {i: config for config in pruned if (i := self.index_of(config)) is not None}
        if len(allowed) < 2:
            return pruned
        problem = self.kernel.problem_of(
            {**dict(zip(self.arg_names, args, strict=False)), **kwargs}
        )
        for knobs in session.known_knobs(self.kernel, problem):
            for index, config in allowed.items():
                if self.kernel.listed[index] == knobs:
                    return [config, *(other for other in pruned if other is not config)]
        return pruned

    def run(self, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(self.arg_names, args, strict=False))
        named.update(kwargs)
        key = (
            *[named.get(name) for name in self.keys],
            *[
                (value.dtype, value.data_ptr() % ALIGNMENT == 0)
                for value in named.values()
                if type(value) is not int and hasattr(value, "data_ptr")
            ],
        )
        if session.active and not kwargs.get("warmup") and (tuning := session.current()):
            tuning.once((id(self), key), lambda: self._tune(tuning, key, args, kwargs, named))
        config = self.cache.get(key)
        if config is not None:
            return self._launch(config, args, kwargs, named)

        *others, last = self.ranked_configs(args, kwargs)
        if conflicts := kwargs.keys() & last.kwargs.keys():
            raise ValueError(f"Conflicting meta-parameters: {', '.join(sorted(conflicts))}")
        for config in others:
            try:
                result = self._launch(config, args, kwargs, named)
            except Exception as error:
                if self.kernel.device_kind.is_unfit(error):
                    continue
                raise
            self.cache[key] = config
            return result
        result = self._launch(last, args, kwargs, named)
        self.cache[key] = last
        return result

    def _launch(
        self, config: Any, args: Sequence[Any], kwargs: Mapping[str, Any], named: Mapping[str, Any]
    ) -> Any:
        self.best_config = config
        settings = config.all_kwargs()
        if config.pre_hook is not None:
            config.pre_hook({**named, **settings})
        return self.fn.run(*args, **kwargs, **settings)

    def _tune(
        self,
        tuning: session.Session,
        key: object,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        named: dict[str, Any],
    ) -> None:
        if len(self.configs) == 1:
            return
        pruned = self._prune(args, kwargs)
        allowed = {i: config for config in pruned if (i := self.index_of(config)) is not None}
        if len(allowed) < len(pruned):
            log.warning("%s: configs that pruning made up are not tuned", self.kernel.name)
        if len(allowed) < 2:
            return
        if conflicts := kwargs.keys() & pruned[0].kwargs.keys():
            raise ValueError(f"Conflicting meta-parameters: {', '.join(sorted(conflicts))}")
        knobs = tuning.tune(self.kernel, allowed, len(args), named)
        # A stored winner may be one that this call's pruning has ruled out.
        winner = allowed.get(self.kernel.listed.index(knobs), pruned[0])
        self.cache[key] = winner
        self.pre_hook({**named, **winner.all_kwargs()}, reset_only=True)


def autotune(
    configs: Sequence[Any],
    key: Sequence[str],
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
    # Triton-Ascend 3.2 lacks the last of these.
    accepted = inspect.signature(autotuner.Autotuner.__init__).parameters
    given = {name: value for name, value in options.items() if value and name in accepted}

    def decorate(function: Any) -> Autotuner:
        return Autotuner(
            function, function.arg_names, list(configs), key, reset_to_zero, restore_value, **given
        )

    return decorate
