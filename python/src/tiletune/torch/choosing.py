"""Decides whether tiletune's kernel or PyTorch's runs each layer and softmax."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from tiletune.torch import softmax
from tiletune.torch.contest import Contest, error_by_rows, error_of, tolerance_of
from tiletune.torch.layers import ACTIVATIONS, plain_product
from tiletune.torch.products import Int8Product, Product, TorchInt8Product, quantize_rows
from tiletune.torch.report import TORCH, LayerReport
from tiletune.torch.survey import SeenHost, SeenLayer

# Layers of one size are timed together. A few stand for all, so that little is held in two forms.
_MOST_TIMED_LAYERS = 4
# A layer that ran with more row counts than this is timed at some, which stand for the rest.
_MOST_TIMED_SIZES = 4
# A layer whose int8 output is further off than this has outliers that int8 cannot hold.
_INT8_TOLERANCE = 0.05


def _nearest(sizes: Sequence[int], rows: int) -> int:
    return min(sizes, key=lambda size: max(size / rows, rows / size))


def _plain(product: Product, layer: SeenLayer, x: Tensor) -> Tensor:
    out = plain_product(x, layer.module.weight, layer.module.bias, product.layer.trans_b)
    return ACTIVATIONS[product.layer.activation](out)


def survives_int8(layer: SeenLayer, activation: str) -> bool:
    """Whether rounding a layer's weight and real input to int8 leaves its output close."""
    assert layer.sample is not None
    weight, bias, trans_b = layer.module.weight, layer.module.bias, layer.problem.trans_b
    x, x_scales = quantize_rows(layer.sample.contiguous())
    w, w_scales = quantize_rows((weight.data if trans_b else weight.data.t()).contiguous())
    out = x.float() @ w.float().t() * w_scales * x_scales[:, None] + (0 if bias is None else bias)
    expected, activate = plain_product(layer.sample, weight, bias, trans_b), ACTIVATIONS[activation]
    return error_by_rows(activate(out), activate(expected)) <= _INT8_TOLERANCE


@dataclass
class Choice:
    layer: SeenLayer
    product: Product | None
    report: LayerReport


class Group:
    """Layers with the same problem, and the products that may run them, tiletune's first."""

    def __init__(self, products: list[Product], note: str) -> None:
        self.products, self._note = products, note
        self.layers: list[SeenLayer] = []

    @property
    def rows(self) -> Counter[int]:
        return sum((layer.rows for layer in self.layers), Counter())

    def choose(self, contest: Contest) -> list[Choice]:
        try:
            times, error = self._time(contest)
            return [self._choose_for(layer, times, error) for layer in self.layers]
        except Exception as failure:
            if self.products[0].fuses:
                raise
            note = (
                f"{self.products[0].name} failed: {failure}"  # A user's kernel may raise anything.
            )
            return [Choice(layer, None, kept(layer, note)) for layer in self.layers]

    def _time(self, contest: Contest) -> tuple[dict[int, list[float]], float]:
        """Each size's microseconds a call, PyTorch's first, and the worst error of tiletune's."""
        ours, layers = self.products[0], self.layers[:_MOST_TIMED_LAYERS]
        weight = layers[0].module.weight
        held = [
            [product.hold(layer.module.weight) for layer in layers] for product in self.products
        ]
        sizes = sorted(self.rows)
        sizes = sizes[:: -max(1, -(-len(sizes) // _MOST_TIMED_SIZES))]
        generator = torch.Generator().manual_seed(0)
        times, errors = {}, []
        for rows in sizes:
            x = torch.randn(rows, ours.layer.k, generator=generator, device="cpu").to(
                weight.device, weight.dtype
            )
            ways: list[Callable[[], Any]] = [
                lambda x=x: [_plain(ours, layer, x) for layer in layers]  # type: ignore[misc]
            ]
            ways += [
                functools.partial(self._run_all, product, x, weights)
                for product, weights in zip(self.products, held, strict=True)
            ]
            errors.append(error_of(ways[1]()[0], ways[0]()[0]))
            times[rows] = [1e6 * seconds / len(layers) for seconds in contest.times(ways)]
        return times, float(torch.tensor(errors).max())

    def _run_all(self, product: Product, x: Tensor, weights: list[Any]) -> list[Tensor]:
        return [
            self._run(product, layer, x, held)
            for layer, held in zip(self.layers, weights, strict=False)
        ]

    def _run(self, product: Product, layer: SeenLayer, x: Tensor, held: Any) -> Tensor:
        out = product.multiply(x, held, layer.module.bias)
        return out if product.fuses else ACTIVATIONS[self.products[0].layer.activation](out)

    def _error_on_sample(self, product: Product, layer: SeenLayer) -> float:
        """The error on the layer's own weight and real input, at an M that it has run with."""
        assert layer.sample is not None
        rows = min((m for m in layer.rows if m >= len(layer.sample)), default=max(layer.rows))
        x = layer.sample.repeat(-(-rows // len(layer.sample)), 1)[-rows:].contiguous()
        out = self._run(product, layer, x, product.hold(layer.module.weight))
        return error_by_rows(out, _plain(self.products[0], layer, x))

    def _choose_for(
        self, layer: SeenLayer, times: dict[int, list[float]], error_on_random: float
    ) -> Choice:
        ours = self.products[0]
        totals = [0.0] * (1 + len(self.products))
        for rows, count in layer.rows.items():
            for i, time in enumerate(times[_nearest(list(times), rows)]):
                totals[i] += count * time
        is_int8 = isinstance(ours, Int8Product)
        tolerance = _INT8_TOLERANCE if is_int8 else max(tolerance_of(ours.dtype), ours.tolerance)
        error = self._error_on_sample(ours, layer)
        report = replace(
            kept(layer, "PyTorch is faster"),
            torch_us=min(totals[:1] + totals[2:]),
            tiletune_us=totals[1],
            error=error,
            sources=tuple(sorted({ours.origin(rows) for rows in layer.rows})),
        )
        if not (error <= tolerance and error_on_random <= tolerance):
            return Choice(layer, None, replace(report, note="the output differs"))
        for time, product in sorted(
            zip(totals[1:], self.products, strict=True), key=lambda x: x[0]
        ):
            is_rival = isinstance(product, TorchInt8Product)
            if time < totals[0] and not (
                is_rival and not self._error_on_sample(product, layer) <= tolerance
            ):
                activation = product.layer.activation
                notes = ("" if activation == "none" else f"with {activation}", self._note)
                note = report.note if is_rival else "; ".join(filter(None, notes))
                return Choice(layer, product, replace(report, runs=product.name, note=note))
        return Choice(layer, None, report)


def kept(layer: SeenLayer, note: str) -> LayerReport:
    """The report of a layer that stays with PyTorch."""
    weight = layer.module.weight
    shape = f"{'x'.join(map(str, weight.shape))} {str(weight.dtype).removeprefix('torch.')}"
    return LayerReport(layer.name, shape, TORCH, note, layer.rows.total())


class SoftmaxJudge:
    def __init__(self, softmaxes: softmax.Softmaxes, contest: Contest) -> None:
        self._softmaxes, self._contest = softmaxes, contest
        self._results: dict[softmax.Call, tuple[float, float, float]] = {}

    @functools.cached_property
    def _mode_us(self) -> float:
        """What the mode adds to a call of any other function."""
        x, count = torch.zeros(1), 200

        def call() -> None:
            for _ in range(count):
                x.view(1)

        def call_in_mode() -> None:
            with softmax.SoftmaxMode(self._softmaxes):
                call()

        plain, in_mode = self._contest.times([call, call_in_mode], cold=False)
        return 1e6 * max(in_mode - plain, 0) / count

    def _try(self, call: softmax.Call) -> tuple[float, float, float]:
        shape, dtype, axis, out_dtype = call
        x = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)

        def run() -> Tensor:
            return torch.softmax(x, axis, dtype=out_dtype)

        def run_in_mode() -> Tensor:
            with softmax.SoftmaxMode(self._softmaxes):
                return run()

        plain, ours = self._contest.times([run, run_in_mode], cold=False)
        return 1e6 * plain, 1e6 * ours, error_of(run_in_mode(), run()) / tolerance_of(out_dtype)

    def report_on(self, host: SeenHost) -> LayerReport:
        theirs, ours, is_right = 0.0, self._mode_us * host.functions, True
        for call, count in host.calls.items():
            result = self._results.get(call) or self._results.setdefault(call, self._try(call))
            theirs, ours = theirs + count * result[0], ours + count * result[1]
            is_right = is_right and result[2] <= 1
        note = (
            "the output differs" if not is_right else "" if ours < theirs else "PyTorch is faster"
        )
        shape = "softmax " + "x".join(map(str, host.calls.most_common(1)[0][0][0]))
        sources = tuple(sorted({self._softmaxes.kernel(call).answer.source for call in host.calls}))
        runs = TORCH if note else "tiletune"
        return LayerReport(
            host.name, shape, runs, note, host.calls.total(), theirs, ours, sources=sources
        )
