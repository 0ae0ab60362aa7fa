"""`accelerate` and `restore`."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import torch
from torch import nn

from tiletune.kernels.tunable import Tunable
from tiletune.model import Matmul, PathLike, Problem
from tiletune.torch import packed, softmax
from tiletune.torch.choosing import Choice, Group, SoftmaxJudge, kept, survives_int8
from tiletune.torch.contest import Contest, seconds_of
from tiletune.torch.fusion import FusedParent, Fusion
from tiletune.torch.layers import AcceleratedLinear, Layer, Layers, TiedEmbedding
from tiletune.torch.products import Int8Product, PackedProduct, Product, TorchInt8Product
from tiletune.torch.report import TORCH, LayerReport, Report
from tiletune.torch.source import Source
from tiletune.torch.survey import Survey, is_plain_embedding
from tiletune.torch.switching import Switched, switch, switch_back
from tiletune.torch.user_product import UserProduct

# A run is timed up to this often, and no more once that has taken this long.
_MOST_TIMED_RUNS = 7
_ENOUGH_SECONDS = 2
# With few rows a layer takes as long as with this many, since it only reads its weights.
_FEWEST_COSTLY_ROWS = 16
# About how many multiply-adds take as long as one element of a softmax.
_SOFTMAX_COST = 64


def _time_runs(run: Callable[[], object], device: torch.device) -> float:
    times: list[float] = []
    while len(times) < _MOST_TIMED_RUNS and sum(times) < _ENOUGH_SECONDS:
        times.append(seconds_of(run, device))
    return statistics.median(times)


class _Plan:
    """What may run each of a model's layers and softmaxes."""

    def __init__(
        self,
        survey: Survey,
        source: Source,
        kernel: Tunable | None,
        quantize: bool,
        model: nn.Module,
    ) -> None:
        self.survey, self._source, self._kernel = survey, source, kernel
        device = "cpu" if kernel is None else kernel.device_kind.torch_type
        for layer in survey.layers.values():
            if not layer.obstacle and not layer.rows:
                layer.obstacle = "it did not run"
            elif not layer.obstacle and layer.module.weight.device.type != device:
                layer.obstacle = (
                    f"it is on {layer.module.weight.device.type}, and the kernel on {device}"
                )
        layers = [layer for layer in survey.layers.values() if not layer.obstacle]
        modules = {layer.module for layer in layers} if kernel is None else set()
        parents = [
            m
            for m in model.modules()
            if not modules.isdisjoint(m.children()) and m not in survey.hosts
        ]
        self.fusions = Fusion.without_conflicts(
            [f for m in parents if (f := Fusion.find(m, modules))]
        )
        activations = {m: name for fusion in self.fusions for m, name in fusion.activations.items()}
        self.groups: dict[tuple[Matmul, bool], Group] = {}
        self._products: dict[tuple[Matmul, bool], Product] = {}
        for layer in layers:
            problem = replace(layer.problem, activation=activations.get(layer.module, "none"))
            is_int8 = quantize and survives_int8(layer, problem.activation)
            if (problem, is_int8) not in self.groups:
                has_rival = is_int8 and TorchInt8Product.is_available()
                rivals = [TorchInt8Product(layer.problem, source)] if has_rival else []
                self.groups[problem, is_int8] = Group(
                    [self.product_for(problem, is_int8), *rivals],
                    note="int8 is too coarse" if quantize and not is_int8 else "",
                )
            self.groups[problem, is_int8].layers.append(layer)
        self.hosts = list(survey.hosts.values()) if kernel is None else []

    def product_for(self, problem: Matmul, is_int8: bool) -> Product:
        if (problem, is_int8) not in self._products:
            kind = Int8Product if is_int8 else PackedProduct
            self._products[problem, is_int8] = (
                UserProduct(problem, self._source, self._kernel)
                if self._kernel
                else kind(problem, self._source)
            )
        return self._products[problem, is_int8]

    def problems(self, cover_m: tuple[int, int] | None) -> dict[Problem, float]:
        """What there is to tune, each with an estimate of its share of the time."""
        weights: dict[Problem, float] = defaultdict(float)
        for (layer, _), group in self.groups.items():
            for rows, count in {
                **dict.fromkeys(cover_m or (), len(group.layers)),
                **group.rows,
            }.items():
                if problem := group.products[0].problem(rows):
                    weights[problem] += count * max(rows, _FEWEST_COSTLY_ROWS) * layer.n * layer.k
        for host in self.hosts:
            for call, count in host.calls.items():
                weights[softmax.problem_of(call)] += count * _SOFTMAX_COST * math.prod(call[0])
        return weights


def _without_half_tied(choices: list[Choice], survey: Survey) -> list[Choice]:
    """Layers that share a weight stay together, since any other product would unpack it."""
    switched = {c.layer.module for c in choices if isinstance(c.product, PackedProduct)}
    staying = {
        id(m.weight) for m, layer in survey.layers.items() if layer.rows and m not in switched
    }
    return [
        Choice(c.layer, None, replace(c.report, runs=TORCH, note="a tied layer stays"))
        if isinstance(c.product, PackedProduct) and id(c.layer.module.weight) in staying
        else c
        for c in choices
    ]


def _switch_layers(model: nn.Module, plan: _Plan, choices: list[Choice]) -> None:
    fused = set()
    for choice in choices:
        if choice.product is None:
            continue
        module, device = choice.layer.module, choice.layer.module.weight.device
        layer = Layer(choice.product, device)
        layer.take_over(module.weight)
        if layer.activation == "none":
            switch(module, AcceleratedLinear, Layers(layer, None))
        else:
            is_int8 = isinstance(choice.product, Int8Product)
            alone = Layer(plan.product_for(choice.layer.problem, is_int8), device)
            switch(module, AcceleratedLinear, Layers(alone, layer))
            fused.add(module)
        packed.trim_heap()
    for module in model.modules():
        if is_plain_embedding(module) and type(module.weight) is packed.PackedParameter:
            switch(module, TiedEmbedding, None)
    # A fused parent notes its children's classes, so children are switched first.
    for fusion in reversed(plan.fusions):
        if not fused.isdisjoint(fusion.activations):
            switch(fusion.parent, FusedParent, fusion.rewritten(fused & fusion.activations.keys()))


def _switch_softmaxes(plan: _Plan, source: Source, contest: Contest) -> list[LayerReport]:
    softmaxes = softmax.Softmaxes(source)
    judge = SoftmaxJudge(softmaxes, contest)
    reports = [judge.report_on(host) for host in plan.hosts]
    for host, report in zip(plan.hosts, reports, strict=True):
        if report.runs != TORCH:
            switch(host.module, softmax.SoftmaxHost, softmaxes)
    return reports


def _check_arguments(
    budget: float, kernel: object, quantize: object, cover_m: tuple[int, int] | None
) -> None:
    if not 0 <= budget < math.inf:
        raise ValueError(f"budget must be 0 or more seconds, not {budget}")
    if quantize not in (None, "w8a8"):
        raise ValueError(f'quantize must be "w8a8" or None, not {quantize!r}')
    if kernel is not None and not (isinstance(kernel, Tunable) and kernel.op == "matmul"):
        raise TypeError('kernel must be a function under @tiletune.tunable("matmul")')
    if kernel is not None and quantize is not None:
        raise ValueError("quantize needs the built-in kernels, and excludes kernel=")
    if cover_m is not None and not (len(cover_m) == 2 and 1 <= cover_m[0] <= cover_m[1]):
        raise ValueError(f"cover_m must be the least and the most rows, not {cover_m}")


def accelerate(
    model: nn.Module,
    run: Callable[[], object],
    *,
    db: PathLike | None = None,
    server: str | None = None,
    bundle: PathLike | None = None,
    budget: float = 60,
    kernel: Tunable | None = None,
    quantize: Literal["w8a8"] | None = None,
    cover_m: tuple[int, int] | None = None,
) -> Report:
    """Makes a model faster, in place, wherever gradients are off. docs/pytorch.md has the details.

    `run` runs the model as it will be used, and is called several times. Tuning takes at most
    `budget` seconds, and needs `db` or `server`.
    """
    _check_arguments(budget, kernel, quantize, cover_m)
    source = Source(db, server, bundle, kernel)
    if budget > 0 and not source.is_given:
        raise ValueError("give db=, server= or bundle=, or budget=0 for the default tilings")
    restore(model)
    device = next(model.parameters(), torch.empty(0)).device
    if device.type == "meta":
        raise ValueError("a model on the meta device can be recorded, but not accelerated")
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        survey = Survey(model, run)
        before = _time_runs(run, device)
        plan = _Plan(survey, source, kernel, quantize is not None, model)
        tuned = source.prepare(plan.problems(cover_m), budget, cover=cover_m is not None)
        contest = Contest(device, sum(p.nbytes for p in model.parameters()))
        choices = [choice for group in plan.groups.values() for choice in group.choose(contest)]
        choices = _without_half_tied(choices, survey)
        softmax_reports = _switch_softmaxes(plan, source, contest)
        del contest
        _switch_layers(model, plan, choices)
        after = _time_runs(run, device)
    packed.trim_heap()
    chosen = {choice.layer.module: choice.report for choice in choices}
    layers = [chosen.get(m) or kept(layer, layer.obstacle) for m, layer in survey.layers.items()]
    return Report(layers + softmax_reports, before, after, tuned, source.misses)


def restore(model: nn.Module) -> None:
    """Undoes `accelerate`. The weights get back their very bits."""
    for module in model.modules():
        if isinstance(module, AcceleratedLinear):
            module._tiletune.alone.product.source.store.log_misses()
            packed.unpack(module.weight)
            if isinstance(module._tiletune.alone.product, UserProduct):
                module.weight.data = module.weight.data.contiguous()
        if isinstance(module, Switched):
            switch_back(module)
