"""Chooses and launches the config of an autotuned kernel, for `run` and for the drop-in."""

import copy
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from tiletune.kernels import serving
from tiletune.model import Custom, Json
from tiletune.run import plan
from tiletune.triton.call import MOST_KEYS_KEPT, Attached, Call, warn_once, with_values
from tiletune.triton.configs import call_of, config_with, derives_configs
from tiletune.triton.kernel import ALIGNMENT, TritonKernel
from tiletune.triton.points import is_same

# The choice that leaves a key to the library's own tuner.
_THEIRS = object()
# Asking these types for an attribute that they lack would slow every launch.
_NO_TENSORS = frozenset({int, bool, float, tuple, type(None), FunctionType})

# The methods behind the hooks on plain kernels, which have nothing to do for a tuner's launch.
unhooked: dict[object, Callable[..., Any]] = {}
# What `tuning` has found in this process, by name, version and problem.
tuned: dict[tuple[str, str, Custom], Json] = {}


class _AlwaysHit(dict[Any, Any]):
    def __init__(self, config: Any) -> None:
        self._config = config

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: object) -> Any:
        return self._config


class Chooser(Attached):
    """Serves what is known, and never benchmarks."""

    own_run: Callable[..., Any]
    launches_through_own_run = False

    def __init__(self, tuner: Any, kernel: TritonKernel, choices: dict[Any, Any]) -> None:
        self.tuner, self.kernel, self.choices = tuner, kernel, choices
        self.is_exact = False
        self._list_name = "user_configs" if derives_configs(tuner) else "configs"
        self._listed: Sequence[Any] = ()
        # The tuner's launches are not those of a plain kernel.
        kernel.jit.tiletune = False
        serving.choices.append(choices)

    @property
    def launched_exact(self) -> bool:
        return hasattr(getattr(self.tuner, "best_config", None), "replaced")

    def call_of(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        return call_of(self.kernel, self.tuner, args, kwargs)

    def begin(self) -> None:
        """Forgets the choices if the library has changed its list, as by narrowing it."""
        listed = getattr(self.tuner, self._list_name)
        if not self.choices or listed != self._listed:
            self.choices.clear()
            self._listed = copy.copy(listed)
            self.is_exact = not self.kernel.has_given_up and self.kernel.has_exact_answers()

    def key_of(self, named: dict[str, Any]) -> object:
        if self.is_exact:
            return self.kernel.signature_of(named), *map(named.get, self.kernel.keys)
        return (
            *map(named.get, self.kernel.keys),
            *[
                (value.dtype, value.data_ptr() % ALIGNMENT == 0)
                for value in named.values()
                if type(value) not in _NO_TENSORS and hasattr(value, "data_ptr")
            ],
        )

    def run(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if not self.choices or getattr(self.tuner, self._list_name) != self._listed:
            self.begin()
        named = dict(zip(self.kernel.arg_names, args), **kwargs)  # noqa: B905
        # Triton's stand-ins for tensors, with which it only compiles, have no sizes.
        key = None if kwargs.get("warmup") else self.key_of(named)
        choice = self.choices.get(key)
        if choice is not None:
            return self._launch(choice, args, kwargs, named)

        (*others, last), is_final = self._meet(args, kwargs, is_real=key is not None)
        for choice in others:
            try:
                result = self._launch(choice, args, kwargs, named)
                break
            except Exception as error:
                if not self.kernel.device_kind.is_unfit(error):
                    raise
        else:
            choice, result = last, self._launch(last, args, kwargs, named)
        if is_final:
            if len(self.choices) >= MOST_KEYS_KEPT:
                self.choices.clear()
            self.choices[key] = choice
        return result

    def _meet(
        self, args: Sequence[Any], kwargs: dict[str, Any], is_real: bool
    ) -> tuple[list[Any], bool]:
        """What to launch for a new key, in the order to try, and whether that is for good."""
        call = self.call_of(args, kwargs)
        stored, borrowed = self._known(call, is_real)
        return [*stored, *borrowed, *call.configs], is_real and call.record()

    def _known(self, call: Call, is_real: bool) -> tuple[list[Any], list[Any]]:
        """The stored configs of a call and the borrowed ones. It counts the key."""
        found = call.exact_answer() if self.is_exact and is_real else None
        if self.is_exact and self.kernel.has_given_up:
            self._listed = ()
        stored, borrowed = self.listed_answers(call) if call.has_choice else ([], [])
        if found is not None:
            stored.insert(0, config_with(call.configs[found[0]], found[1], call))
        if is_real and (call.has_choice or self.is_exact):
            call.count(is_served=bool(stored))
        return stored, borrowed

    def listed_answers(self, call: Call) -> tuple[list[Any], list[Any]]:
        if tuned and (own := tuned.get((self.kernel.name, self.kernel.version, call.problem))):
            offers = [(own, "measured")]
        else:
            answers = serving.answers_for(self.kernel, call.problem, exact=not call.has_pruning)
            offers = list(serving.offered_tilings(answers))
        stored: list[Any] = []
        borrowed: list[Any] = []
        for tiling, source in offers:
            knobs = tiling.get("knobs", {})
            place = next((i for i, point in enumerate(call.points) if is_same(point, knobs)), None)
            if place is not None:
                (borrowed if source == "borrowed" else stored).append(call.configs[place])
        return stored, borrowed

    def _launch(
        self, config: Any, args: Sequence[Any], kwargs: dict[str, Any], named: dict[str, Any]
    ) -> Any:
        if config is _THEIRS:
            return self.own_run(self.tuner, *args, **kwargs)
        self.tuner.best_config = config
        if self.is_exact and (replaced := getattr(config, "replaced", None)):
            args, kwargs = with_values(self.kernel.arg_names, args, kwargs, replaced)
            named = {**named, **replaced}
        if self.launches_through_own_run:
            decided = object.__new__(type(self.tuner))
            vars(decided).update(
                vars(self.tuner), configs=[config], cache=_AlwaysHit(config), tiletune=False
            )
            return self.own_run(decided, *args, **kwargs)
        settings = config.all_kwargs()
        if config.pre_hook is not None:
            config.pre_hook({**named, **settings})
        inner = self.tuner.fn
        if (run := unhooked.get(getattr(inner.run, "__func__", None))) is not None:
            return run(inner, *args, **kwargs, **settings)
        return inner.run(*args, **kwargs, **settings)


class LibraryChooser(Chooser):
    """Stands before a library's own tuner, which gets the keys that have no answer."""

    def __init__(self, tuner: Any, own_run: Callable[..., Any]) -> None:
        super().__init__(tuner, TritonKernel(tuner, tuner.keys), {})
        self.own_run = own_run
        # By Triton's own keys, which ignore alignment: the listed config that was served, if any.
        self._met: dict[object, Any] = {}

    def _tritons_key(self, named: dict[str, Any]) -> object:
        own = {name: value for name, value in named.items() if name in self.kernel.arg_names}
        types = [str(value.dtype) for value in own.values() if hasattr(value, "dtype")]
        return (*[own[name] for name in self.kernel.keys if name in own], *types)

    def _is_frozen(self) -> bool:
        # Triton's interpreter mostly has no timer, and its tuner would then fail.
        try:
            return plan.is_frozen or not (
                self.kernel.device_kind.compiles_triton or self.tuner.do_bench
            )
        except RuntimeError:
            return True

    def _meet(
        self, args: Sequence[Any], kwargs: dict[str, Any], is_real: bool
    ) -> tuple[list[Any], bool]:
        try:
            call = self.call_of(args, kwargs)
            key, cache = self._tritons_key(call.named), self.tuner.cache
            is_new = key not in self._met
            # A library pins a config by putting it into its tuner's cache.
            if is_new and type(cache) is dict and key in cache:
                return [_THEIRS], is_real
            stored, borrowed = self._known(call, is_real)
            is_final = is_real and call.record()
            is_frozen = self._is_frozen() or not call.has_choice
        except Exception as error:
            warn_once(f"{self.kernel.title} has no answer, because of {error!r}")
            plan.count_key(self.kernel.title, "unknown", is_served=False)
            return list(self.tuner.configs) if plan.is_frozen else [_THEIRS], is_real
        listed = [config for config in stored if not hasattr(config, "replaced")]
        earlier = self._met[key] = self._met.get(key) or next(iter(listed), None)
        # Triton would have reused that config, where its cold cache would now make it benchmark.
        stored += [config for config in call.configs if config is earlier and not listed]
        choices = [*stored, *borrowed, *call.configs] if is_frozen else [*stored, _THEIRS]
        # Triton zeroes `reset_to_zero` at a key's first launch, and a caller may count on that.
        if is_real and is_new and call.has_choice and choices[0] is not _THEIRS:
            self.tuner.pre_hook({**call.named, **choices[0].all_kwargs()}, reset_only=True)
        return choices, is_final


class SubclassChooser(LibraryChooser):
    """A tuner with a `run` of its own may do more than choose, so that `run` still launches."""

    launches_through_own_run = True
