"""Asks a tuner which configs it would try for a call, and makes the config of another point."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tiletune.triton.call import Call
from tiletune.triton.kernel import TritonKernel
from tiletune.triton.points import points_of


class _Derived(Exception):
    """Stops a tuner's `run` at the point where it has made its configs."""


def derives_configs(tuner: Any) -> bool:
    """Whether a tuner makes configs for each key, as Triton-Ascend's AutoTilingTuner does."""
    return hasattr(tuner, "user_configs")


def _derive(tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    def stop(_: object) -> None:
        raise _Derived

    run: Callable[..., Any] = type(tuner).run
    tuner.cache, tuner.gen_configs, tuner.prune_configs = {}, [], stop
    try:
        getattr(run, "__wrapped__", run)(tuner, *args, **kwargs)
    except _Derived:
        del tuner.prune_configs


def call_of(
    kernel: TritonKernel, tuner: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Call:
    # A tuner keeps a call's arguments on itself, where threads would mix them up.
    asked = copy.copy(tuner)
    if derives_configs(tuner):
        _derive(asked, args, kwargs)
    asked.nargs = dict(zip(kernel.arg_names, args, strict=False))
    listed = list(asked.configs)
    allowed = list(asked.prune_configs(dict(kwargs))) if len(listed) > 1 else listed[:]
    settings = [config.all_kwargs() for config in listed]
    places = {id(config): place for place, config in enumerate(listed)}
    # Pruning may return a copy of a config, or one that it has made up.
    for config in allowed:
        if id(config) not in places:
            own = config.all_kwargs()
            if own not in settings:
                settings.append(own)
            places[id(config)] = settings.index(own)
    points = points_of(settings)
    kept = {places[id(config)]: config for config in allowed}
    if conflicts := kwargs.keys() & allowed[0].kwargs.keys():
        raise ValueError(f"Conflicting meta-parameters: {', '.join(sorted(conflicts))}")
    return Call(
        kernel,
        {**asked.nargs, **kwargs},
        tuner,
        configs=list(kept.values()),
        settings=[settings[place] for place in kept],
        points=[points[place] for place in kept],
        ruled_out=[point for place, point in enumerate(points) if place not in kept],
        has_pruning=tuner.early_config_prune is not None,
    )


def config_with(nearest: Any, keywords: Mapping[str, Any], call: Call) -> Any:
    """A config with these keywords. Its `replaced` has those that the caller has given too."""
    config = copy.copy(nearest)
    config.kwargs, config.replaced = {}, {}
    for name in nearest.all_kwargs().keys() - nearest.kwargs.keys():
        setattr(config, name, None)
    for name, value in keywords.items():
        if name in call.named:
            config.replaced[name] = value
        elif name in vars(nearest) and name not in nearest.kwargs:
            setattr(config, name, value)
        else:
            config.kwargs[name] = value
    return config
