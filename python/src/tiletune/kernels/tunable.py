"""`@tiletune.tunable`."""

import functools
import inspect
import itertools
import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tiletune.kernels import serving
from tiletune.kernels.calls import matmuls_of, softmax_of
from tiletune.kernels.declared import DeclaredKernel
from tiletune.kernels.kernel import Knobs, Unsupported, Value, checked_knobs
from tiletune.model import Custom, Matmul, Problem, Softmax
from tiletune.store import log

Function = Callable[..., Any]
Valid = Callable[[Any, dict[str, Any]], object]

_OPERAND_COUNTS = {"matmul": 3, "softmax": 2}
# The search for a valid default tries this many combinations near the first values, and as many
# at random.
_MOST_DEFAULTS_TRIED = 20_000
# The choices of a kernel that meets ever new shapes are dropped at this number, to bound memory.
_MOST_CHOICES = 100_000


@dataclass(frozen=True)
class CustomParts:
    """What a kernel must give if it is no matmul and no softmax."""

    sizes: tuple[str, ...]
    inputs: Function
    reference: Function
    sizes_of: Function
    outputs: tuple[str, ...]
    weights: tuple[str, ...]
    scratch: tuple[str, ...]


class Tunable(DeclaredKernel):
    """A kernel with knobs. Called without them, it runs with the best that are known."""

    def __init__(
        self,
        function: Function,
        *,
        op: str,
        custom: CustomParts | None,
        valid: Valid | None,
        compile: Function | None,
        tolerance: float | None,
        **common: Any,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        # A compiled function, such as Numba's, keeps the one that was written.
        super().__init__(inspect.unwrap(function), **common)
        self.launch = function
        self.is_compiled = hasattr(function, "py_func")
        self.op = op
        self.custom = custom
        self.valid = valid
        self.has_rules = valid is not None
        self.compile = compile
        self.tolerance = tolerance
        self.parameters = inspect.signature(function).parameters

        takes_any = any(p.kind is p.VAR_KEYWORD for p in self.parameters.values())
        for knob in self.knobs:
            if knob not in self.parameters and not takes_any:
                raise ValueError(f"{self.name} has no parameter for its knob {knob}")
        self._firsts = {knob: values[0] for knob, values in self.knobs.items()}
        self._operands = tuple(self.parameters)[: _OPERAND_COUNTS.get(op, 0)]
        self._chosen: dict[Any, Any] = {}
        serving.choices.append(self._chosen)

    @property
    def compiles(self) -> bool:
        return self.compile is not None or super().compiles

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs and not self._firsts.keys().isdisjoint(kwargs):
            return self.launch(*args, **{**self._firsts, **kwargs})
        key = self._key_of(args, kwargs)
        chosen = self._chosen.get(key)
        if chosen is None:
            if len(self._chosen) >= _MOST_CHOICES:
                self._chosen.clear()
            chosen = self._chosen[key] = self._choose(args, kwargs)
        return self.launch(*args, **({**chosen, **kwargs} if kwargs else chosen))

    def knobs_for(self, *args: Any, **kwargs: Any) -> Knobs:
        """The knobs that a plain call with these arguments runs with."""
        chosen = self._chosen.get(self._key_of(args, kwargs)) or self._choose(args, kwargs)
        return {knob: chosen[knob] for knob in self.knobs}

    def allows(self, problem: Problem, knobs: Knobs) -> bool:
        return self.valid is None or bool(self.valid(problem, dict(knobs)))

    def default(self, problem: Problem) -> Knobs:
        """The first values, or if `valid` refuses those, knobs that differ from them in little."""
        obstacle = self._obstacle_to(problem)
        if obstacle:
            raise Unsupported(f"{self.name} {obstacle}")
        for knobs in self._possible_defaults():
            if self.allows(problem, knobs):
                return knobs
        raise Unsupported(f"{self.name}'s `valid` allows no knobs for this problem")

    def _possible_defaults(self) -> Iterator[Knobs]:
        near = self._by_changes()
        yield from itertools.islice(near, _MOST_DEFAULTS_TRIED)
        if next(near, None) is not None:
            draw = random.Random(0).choice
            for _ in range(_MOST_DEFAULTS_TRIED):
                yield {name: draw(values) for name, values in self.knobs.items()}

    def _by_changes(self) -> Iterator[Knobs]:
        """All combinations, by how many knobs differ from their first values."""
        free = [name for name, values in self.knobs.items() if len(values) > 1]
        for count in range(len(free) + 1):
            for names in itertools.combinations(free, count):
                for values in itertools.product(*(self.knobs[name][1:] for name in names)):
                    yield {**self._firsts, **dict(zip(names, values, strict=True))}

    def _obstacle_to(self, problem: Problem) -> str:
        if isinstance(problem, Custom):
            if self.custom is None:
                return f"is a {self.op}, and takes no custom problem"
            if set(problem.sizes) != set(self.custom.sizes) or problem.traits:
                return f"takes the sizes {', '.join(self.custom.sizes)}, and nothing else"
            return ""
        if self.op != type(problem).__name__.lower():
            return f"takes only {self.op} problems"
        types = {problem.dtype, problem.out_dtype, getattr(problem, "bias_dtype", None)}
        if "bf16" in types and not self.uses_torch:
            return 'gets NumPy arrays, which have no bf16; declare arrays="torch"'
        if isinstance(problem, Softmax):
            needs = {"axis": len(problem.shape) > 2}
        elif problem.b_format != "nd" or problem.scales is not None:
            return "cannot be given scales, or weights in another format than ND"
        else:
            needs = {
                "bias": problem.bias,
                "activation": problem.activation != "none",
                "slope": problem.activation == "leaky_relu",
            }
        takes_any = any(p.kind is p.VAR_KEYWORD for p in self.parameters.values())
        for name, is_needed in needs.items():
            if is_needed and name not in self.parameters and not (takes_any and name == "bias"):
                return f"has no parameter `{name}`, which this problem needs"
        return ""

    def _key_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Tells calls apart as their problems do, and takes a microsecond or two."""
        if self.custom is not None:
            sizes = self.custom.sizes_of(*args, **kwargs)
            return tuple(sizes.values() if type(sizes) is dict else self._sizes(sizes).values())
        options = None
        if kwargs or len(args) != len(self._operands):
            args, named = self._split(args, kwargs)
            options = tuple([(name, getattr(v, "dtype", v)) for name, v in named.items()])
        a, b, out = args[0], args[1], args[-1]
        if self.uses_torch:
            return (
                a.shape,
                b.shape,
                a.stride(),
                b.stride(),
                out.stride(),
                a.dtype,
                out.dtype,
                options,
            )
        return a.shape, b.shape, a.strides, b.strides, out.strides, a.dtype, out.dtype, options

    def _split(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A call's operands, and by name those of its other arguments that change its problem."""
        named = {**dict(zip(self.parameters, args, strict=False)), **kwargs}
        try:
            operands = tuple([named[name] for name in self._operands])
        except KeyError as name:
            raise TypeError(f"{self.name}() is missing its argument {name}") from None
        options = ("bias", "activation", "trans_a", "trans_b", "axis")
        return operands, {name: named[name] for name in options if name in named}

    def _sizes(self, sizes: Any) -> dict[str, Any]:
        names = self.custom.sizes if self.custom else ()
        if isinstance(sizes, Mapping):
            return dict(sizes)
        return dict(zip(names, sizes if isinstance(sizes, Iterable) else [sizes], strict=True))

    def _problems_of(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[tuple[Problem, dict[str, bool]]]:
        """The problems that a call may stand for, with the arguments that each adds to it."""
        if self.custom is not None:
            yield Custom(self._sizes(self.custom.sizes_of(*args, **kwargs))), {}
            return
        operands, given = self._split(args, kwargs)
        defaults = {
            name: parameter.default
            for name, parameter in self.parameters.items()
            if parameter.default is not parameter.empty
        }
        options: dict[str, Any] = {
            name: defaults[name] for name in ("activation", "axis") if name in defaults
        }
        options.update(given)
        if self.op == "softmax":
            yield softmax_of(operands[0], operands[1], options.get("axis", -1)), {}
            return

        def changed_defaults(fit: tuple[Matmul, dict[str, bool]]) -> int:
            return sum(flag != defaults.get(name, flag) for name, flag in fit[1].items())

        fits = sorted(
            matmuls_of(operands[0], operands[1], operands[2], options, self.parameters.keys()),
            key=changed_defaults,
        )
        for flag in ("trans_a", "trans_b"):
            values = {
                fit[1][flag] for fit in fits if changed_defaults(fit) == changed_defaults(fits[0])
            }
            if len(values) > 1 and flag in self.parameters:
                raise TypeError(f"{self.name}() needs {flag}=, since the shapes fit either way")
        for problem, flags in fits:
            yield (
                problem,
                {k: v for k, v in flags.items() if k in self.parameters and k not in given},
            )

    def _choose(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        obstacle: object = "the shapes make no problem"
        try:
            for problem, flags in self._problems_of(args, kwargs):
                try:
                    default = self.default(problem)
                except Unsupported as error:
                    obstacle = error
                    continue
                known = (knobs for knobs, _ in serving.known_knobs(self, problem))
                return {**flags, **next((k for k in known if self.allows(problem, k)), default)}
        except Unsupported as error:
            obstacle = error
        log.warning("%s runs with its first values: %s", self.name, obstacle)
        return dict(self._firsts)


def tunable(
    op: str = "custom",
    *,
    knobs: Mapping[str, Sequence[Value]],
    valid: Valid | None = None,
    device: str = "cpu",
    arrays: Literal["numpy", "torch"] | None = None,
    name: str | None = None,
    compile: Function | None = None,
    launch_only: Sequence[str] = (),
    files: Sequence[str | os.PathLike[str]] = (),
    tolerance: float | None = None,
    borrow: bool = True,
    sizes: Sequence[str] | None = None,
    inputs: Function | None = None,
    reference: Function | None = None,
    sizes_of: Function | None = None,
    outputs: Sequence[str] | None = None,
    weights: Sequence[str] = (),
    scratch: Sequence[str] = (),
) -> Callable[[Function], Tunable]:
    """Declares a kernel that tiletune can tune. docs/your-kernels.md describes each argument."""
    if not isinstance(op, str):
        raise TypeError('tunable needs arguments: @tiletune.tunable("matmul", knobs={...})')
    checked = checked_knobs(knobs)
    if unknown := set(launch_only) - checked.keys():
        raise ValueError(f"launch_only names what is no knob: {', '.join(sorted(unknown))}")
    if arrays not in (None, "torch") and (arrays, device) != ("numpy", "cpu"):
        raise ValueError('arrays must be "torch", or on the CPU "numpy"')
    if tolerance is not None and not 0 <= tolerance < 1:
        raise ValueError(f"tolerance must be at least 0 and below 1, not {tolerance}")
    parts = {"sizes": sizes, "inputs": inputs, "reference": reference, "sizes_of": sizes_of}
    given = [part for part, value in parts.items() if value is not None]
    if op in _OPERAND_COUNTS and given:
        raise ValueError(f'a {op} takes no {given[0]}=; declare the kernel as "custom"')

    def declare(function: Function) -> Tunable:
        custom = None
        if op not in _OPERAND_COUNTS:
            if sizes is None or inputs is None or reference is None or sizes_of is None:
                missing = ", ".join(f"{part}=" for part in parts if part not in given)
                raise ValueError(f'a kernel that is no "matmul" or "softmax" needs {missing}')
            parameters = inspect.signature(function).parameters
            written = tuple(["out"] * ("out" in parameters) if outputs is None else outputs)
            if strangers := {*written, *weights, *scratch} - parameters.keys():
                raise ValueError(f"the kernel has no parameter {', '.join(sorted(strangers))}")
            custom = CustomParts(
                tuple(sizes), inputs, reference, sizes_of, written, tuple(weights), tuple(scratch)
            )
        kernel = Tunable(
            function,
            op="custom" if custom else op,
            custom=custom,
            valid=valid,
            compile=compile,
            tolerance=tolerance,
            name=name or function.__name__,
            knobs=checked,
            device=device,
            uses_torch=arrays == "torch" or device != "cpu",
            files=files,
        )
        kernel.launch_only = frozenset(launch_only)
        kernel.borrows = borrow and valid is not None
        return kernel

    return declare
