"""`accelerate` and `restore`."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Literal

import torch
from torch import nn

from tiletune.kernels.tunable import Tunable
from tiletune.model import PathLike
from tiletune.torch import frozen, packed
from tiletune.torch.choosing import choose_layers, choose_softmaxes, kept, with_embeddings
from tiletune.torch.contest import Contest
from tiletune.torch.plan import Plan
from tiletune.torch.report import TORCH, Report
from tiletune.torch.source import Source
from tiletune.torch.survey import Survey
from tiletune.torch.switching import switch_of


def _check_arguments(
    budget: float,
    kernel: object,
    quantize: object,
    cover_m: tuple[int, int] | None,
    require: object,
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
    if require not in (None, "measured", "covered"):
        raise ValueError(f'require must be "measured", "covered" or None, not {require!r}')


def _eagerly() -> AbstractContextManager[None]:
    """A compiled model's layers can be seen only like this. The whole is timed as it is."""
    stance: AbstractContextManager[None] = torch.compiler.set_stance("force_eager")
    return stance


def _switch_what_pays(
    survey: Survey, plan: Plan, source: Source, contest: Contest, tuned: int
) -> Report:
    reports = {module: kept(layer, layer.obstacle) for module, layer in survey.layers.items()}
    with _eagerly():
        chosen = choose_layers(plan.groups, survey.embeddings, contest)
        way = with_embeddings([c.switch for c in chosen.values() if c.switch], survey.embeddings)
        softmaxes = choose_softmaxes(plan.hosts, source, way, contest)
    reports |= {module: choice.report for module, choice in chosen.items()}
    way = [*way, *(choice.switch for choice in softmaxes if choice.switch)]
    layers = [*reports.values(), *(choice.report for choice in softmaxes)]
    if not way:
        seconds, note = contest.time_plain(), "nothing was switched"
    elif (whole := contest.compare(way)).pays:
        contest.use(way)
        for switch in way:
            frozen.page_out(switch.module._parameters.get("weight"))
        return Report(
            layers, *whole.seconds, whole.ratio, whole.interval, whole.doubt, tuned, source.misses
        )
    else:
        contest.use([])
        seconds, note = (
            whole.seconds[0],
            f"switched, it ran at {whole.ratio:.2f}x, so that was undone",
        )
        layers = [
            x if x.runs == TORCH else replace(x, runs=TORCH, note="the model gained nothing")
            for x in layers
        ]
    return Report(layers, seconds, seconds, 1.0, (1.0, 1.0), note, tuned, source.misses)


def accelerate(
    model: nn.Module,
    run: Callable[[], object],
    *,
    db: PathLike | None = None,
    server: str | None = None,
    bundle: PathLike | None = None,
    budget: float = 60,
    kernel: Tunable | None = None,
    freeze: bool = False,
    quantize: Literal["w8a8"] | None = None,
    cover_m: tuple[int, int] | None = None,
    require: Literal["measured", "covered"] | None = None,
) -> Report:
    """Makes a model faster, in place, wherever gradients are off. docs/pytorch.md has the details.

    `run` runs the model as it will be used, and is called many times. Tuning takes at most
    `budget` seconds, and needs `db` or `server`.
    """
    _check_arguments(budget, kernel, quantize, cover_m, require)
    source = Source(db, server, bundle, kernel)
    if budget > 0 and not source.is_given:
        raise ValueError("give db=, server= or bundle=, or budget=0 for the default tilings")
    restore(model)
    device = next(model.parameters(), torch.empty(0)).device
    if device.type == "meta":
        raise ValueError("a model on the meta device can be recorded, but not accelerated")
    with torch.no_grad():
        with _eagerly():
            survey = Survey(model, run)
        plan = Plan(survey, source, kernel, freeze or quantize is not None, quantize is not None)
        problems = plan.problems(cover_m or (), with_spares=source.can_tune(budget))
        tuned = source.prepare(problems, budget, cover=cover_m is not None)
        if require is not None:
            spanned = range(cover_m[0], cover_m[1] + 1) if cover_m and require == "covered" else ()
            source.require(plan.problems(spanned, with_spares=False), require)
        contest = Contest(run, device)
        try:
            return _switch_what_pays(survey, plan, source, contest, tuned)
        except BaseException:
            contest.use([])
            raise
        finally:
            packed.trim_heap()


def restore(model: nn.Module) -> None:
    """Undoes `accelerate`. Frozen weights get back their very bits."""
    for module in model.modules():
        if switch := switch_of(module):
            switch.turn_off()
            switch.store.log_misses()
    for parameter in model.parameters():
        frozen.thaw(parameter)
