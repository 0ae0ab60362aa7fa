"""The case of a real call of an autotuned kernel. Its reference is the default config."""

import importlib
from collections.abc import Mapping
from typing import Any

import torch

from tiletune.kernels.kernel import Kernel, Knobs, Unsupported
from tiletune.model import Problem
from tiletune.triton.kernel import AutotunedKernel
from tiletune.triton.session import Capture, FunctionName
from tiletune.worker import loading
from tiletune.worker.arrays import Arrays
from tiletune.worker.case import Arguments, Case, Snapshot
from tiletune.worker.channel import describe
from tiletune.worker.devices import Host
from tiletune.worker.expectation import Expectation, Unchanged, expect_near, widened


def _resolved(values: Mapping[str, Any]) -> dict[str, Any]:
    def resolve(value: Any) -> Any:
        if not isinstance(value, FunctionName):
            return value
        is_script = value.module == "__main__"
        return getattr(
            loading.loaded[0] if is_script else importlib.import_module(value.module), value.name
        )

    return {name: resolve(value) for name, value in values.items()}


class CapturedCase(Case):
    def __init__(self, kernel: Kernel, problem: Problem, arrays: Arrays) -> None:
        super().__init__(arrays)
        if not isinstance(kernel, AutotunedKernel):
            raise TypeError(f"{kernel.name} is not an autotuned kernel")
        self._kernel, self._tuner = kernel, kernel.tuner
        # The file is in a folder that only its user can write.
        capture: Capture = torch.load(
            kernel.capture_of(problem), map_location=arrays.scope(), weights_only=False
        )
        self.arguments = _resolved(capture.arguments)
        self._positional = list(self.arguments)[: capture.positional]
        self._keywords = list(self.arguments)[capture.positional :]
        self._launches = {
            tuple(kernel.listed[index].values()): (
                self._tuner.configs[index],
                _resolved(kwargs),
                grid,
            )
            for index, (kwargs, grid) in capture.launches.items()
        }
        self._tolerance = capture.tolerance
        self._expectations: dict[str, Expectation] = {}

    @property
    def has_hooks(self) -> bool:
        tuner = self._tuner
        return bool(
            tuner.user_defined_pre_hook or tuner.user_defined_post_hook or tuner.reset_to_zero
        )

    # `restore_value` needs no hook, since every input that a launch writes is restored anyway.
    def before_launch(self, arguments: Arguments, knobs: Knobs) -> None:
        named = {**arguments, **self._launches[tuple(knobs.values())][1]}
        if self._tuner.user_defined_pre_hook:
            self._tuner.pre_hook(named)
        elif self._tuner.reset_to_zero:
            self._tuner.pre_hook(named, reset_only=True)

    def after_launch(self, arguments: Arguments, knobs: Knobs, error: Exception | None) -> None:
        if self._tuner.user_defined_post_hook:
            named = {**arguments, **self._launches[tuple(knobs.values())][1]}
            self._tuner.post_hook(named, exception=error)

    def launch(self, arguments: Arguments, knobs: Knobs) -> Any:
        config, settings, grid = self._launches[tuple(knobs.values())]
        if config.pre_hook is not None:
            config.pre_hook({**arguments, **settings})
        args = [arguments[name] for name in self._positional]
        kwargs = {name: arguments[name] for name in self._keywords}
        self._tuner.fn.run(*args, grid=grid, warmup=False, **kwargs, **settings)

    def own_time(self, knobs: Knobs) -> float | None:
        if self._tuner.own_bench is None:
            return None

        def trial() -> None:
            self.before_launch(self.arguments, knobs)
            with self.finishing(knobs):
                self.launch(self.arguments, knobs)

        times = self._tuner.own_bench(trial, quantiles=(0.5, 0.2, 0.8))
        return 1000 * float(times[0] if isinstance(times, list | tuple) else times)

    def _results(self, knobs: Knobs, snapshot: Snapshot) -> Arguments:
        """Copies of the arrays after one launch. The arrays themselves are restored."""
        try:
            self.before_launch(self.arguments, knobs)
            with self.finishing(knobs):
                self.launch(self.arguments, knobs)
                return {name: array.clone() for name, array in self.array_arguments().items()}
        finally:
            snapshot.restore()

    def _first_that_runs(self, device: Host, snapshot: Snapshot) -> tuple[Knobs, Arguments]:
        failure = ""
        for values in self._launches:
            knobs = dict(zip(self._kernel.knobs, values, strict=True))
            try:
                return knobs, self._results(knobs, snapshot)
            except Exception as error:
                device.require_sound()
                failure = failure or describe(error)
        raise Unsupported(f"no config of {self._kernel.name} runs; the first fails with {failure}")

    def _differs(self, first: Any, second: Any) -> Any:
        return Expectation("", widened(self.arrays, second), 0).mismatches(self.arrays, first)

    def _poison_outputs(self, knobs: Knobs, results: Arguments) -> None:
        """Finds the arrays that the kernel only writes, and leaves them poisoned.

        An output may hold the right values already, from an earlier call, and a config that skips
        some would then pass. An array is an output if what is written to it does not depend on what
        it held. It is probed with finite values, since NaN in an input could become a wild index.
        """
        for name, array in self.array_arguments().items():
            if not array.is_floating_point() or 0 in array.stride():
                continue
            original = Snapshot(self)
            array.copy_(3 - 2 * widened(self.arrays, results[name]).nan_to_num().clamp(-100, 100))
            probe = array.clone()
            probed = self._results(knobs, Snapshot(self))
            written = self._differs(probed[name], probe)
            expectation = expect_near(
                self.arrays, name, results[name], array, self._tolerance, written
            )
            original.restore()
            if (
                written.any()
                and not (expectation.mismatches(self.arrays, probed[name]) & written).any()
            ):
                array.copy_(torch.where(written, float("nan"), widened(self.arrays, array)))
                self.outputs.add(name)

    def prepare(self, device: Host) -> None:
        knobs, results = self._first_that_runs(device, Snapshot(self))
        self._poison_outputs(knobs, results)
        results = self._results(knobs, Snapshot(self))
        for name, array in self.array_arguments().items():
            written = self._differs(results[name], array)
            if written.any():
                self._expectations[name] = expect_near(
                    self.arrays, name, results[name], array, self._tolerance, written
                )
            else:
                self._expectations[name] = Unchanged(name, results[name])
                self.weights |= {name} & self.arguments.keys()

    def verify(self, returned: Any) -> None:
        for name, array in self.array_arguments().items():
            self._expectations[name].verify(self.arrays, array)
