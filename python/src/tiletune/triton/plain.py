"""Records and serves a kernel that has no tuner."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tiletune.run import plan
from tiletune.triton.call import MOST_KEYS_KEPT, Attached, Call, warn_once, with_values
from tiletune.triton.kernel import TritonKernel

# Every new size is a new key here, so a process records only so many calls of one kernel.
_MOST_RECORDED = 256


class PlainKernel(Attached):
    def __init__(self, jit: Any) -> None:
        self._jit = jit
        self.kernel = TritonKernel(jit)
        self._choices: dict[object, dict[str, Any]] = {}
        self._left = _MOST_RECORDED if plan.record else 0
        self.launched_exact = False

    @functools.cached_property
    def is_exact(self) -> bool:
        return self.kernel.has_exact_answers()

    def run(self, own_run: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        values = None
        if (self._left or self.is_exact) and not kwargs.get("warmup"):
            try:
                values = self._values_for(args, kwargs)
            except Exception as error:
                warn_once(f"{self.kernel.title} runs as it is, because of {error!r}")
        self.launched_exact = bool(values)
        if values:
            try:
                changed, keywords = with_values(self.kernel.arg_names, args, kwargs, values)
                return own_run(self._jit, *changed, **keywords)
            except Exception as error:
                if not self.kernel.device_kind.is_unfit(error):
                    raise
                values.clear()
        return own_run(self._jit, *args, **kwargs)

    def _values_for(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(self.kernel.arg_names, args, strict=False))
        named.update(kwargs)
        key = self.kernel.signature_of(named)
        values = self._choices.get(key)
        if values is not None:
            return values
        call = Call(self.kernel, named)
        asks = self.is_exact and not self.kernel.has_given_up
        found = call.exact_answer() if asks else None
        values = found[1] if found else {}
        if asks:
            call.count(is_served=found is not None)
        if self._left:
            if not call.record():
                return values
            self._left = max(self._left - 1, 0)
            if not self._left:
                warn_once(f"{self.kernel.title} is recorded at only {_MOST_RECORDED} sizes")
        if len(self._choices) >= MOST_KEYS_KEPT:
            self._choices.clear()
        self._choices[key] = values
        return values
