"""Decides whether tiletune's kernel or PyTorch's runs each layer and softmax."""

import functools
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace

from torch import nn

from tiletune.torch import checking, softmax
from tiletune.torch.contest import Contest, Way
from tiletune.torch.layers import EmbeddingSwitch, LinearSwitch
from tiletune.torch.plan import Group
from tiletune.torch.products import Product
from tiletune.torch.report import TORCH, LayerReport
from tiletune.torch.source import Source
from tiletune.torch.survey import SeenHost, SeenLayer
from tiletune.torch.switching import Switch
from tiletune.torch.user_product import UserProduct

_SLOWER, _WRONG = "PyTorch is faster", "the output differs"


@dataclass
class Choice:
    report: LayerReport
    switch: Switch | None = None


def kept(layer: SeenLayer, note: str) -> LayerReport:
    """The report of a layer that stays with PyTorch."""
    return LayerReport(layer.name, layer.shape, TORCH, note, layer.rows.total())


def with_embeddings(switches: list[Switch], embeddings: list[nn.Module]) -> list[Switch]:
    """Adds the embeddings whose weight one of the switches freezes."""
    stores = {
        id(switch.module.weight): switch.store
        for switch in switches
        if isinstance(switch, LinearSwitch) and switch.products[0].freezes
    }
    tied = [module for module in embeddings if id(module.weight) in stores]
    return [*switches, *(EmbeddingSwitch(module, stores[id(module.weight)]) for module in tied)]


def _products_for(group: Group, layer: SeenLayer) -> tuple[list[Product], float]:
    """Ours and then the rivals that are right on a layer, and the error of ours."""
    ours, *rivals = group.products
    rows = max(layer.rows) if group.finer else 0
    error, *errors = (checking.error_on_sample(product, layer, rows) for product in group.products)
    if group.finer:
        finer = checking.error_on_sample(group.finer, layer, rows)
        # Equal errors mean that this many rows are not rounded coarsely, though more might be.
        is_checked = error != finer
        if not (is_checked and checking.is_right(ours, error) and error < min(errors, default=0)):
            ours, error = group.finer, finer
    rivals = [p for p, theirs in zip(rivals, errors, strict=True) if checking.is_right(p, theirs)]
    return [ours, *rivals], error


def _checked(group: Group) -> dict[SeenLayer, tuple[LayerReport, list[Product]]]:
    """Each layer's report, which has a note if ours is wrong there, and its products."""
    ours, checked = group.products[0], {}
    try:
        is_right = checking.is_right_on_random(ours, group.layers[0])
        sources = tuple(sorted({ours.origin(rows) for rows in group.layers[0].rows}))
        for layer in group.layers:
            products, error = _products_for(group, layer)
            note = "" if is_right and checking.is_right(ours, error) else _WRONG
            checked[layer] = replace(kept(layer, note), error=error, sources=sources), products
    except Exception as failure:  # A user's kernel may raise anything.
        if not isinstance(ours, UserProduct):
            raise
        note = f"{ours.name} failed: {failure}"
        return {layer: (kept(layer, note), []) for layer in group.layers}
    return checked


def choose_layers(
    groups: list[Group], embeddings: list[nn.Module], contest: Contest
) -> dict[nn.Module, Choice]:
    """Times each group within the model's own runs: plain, with ours, and with any rival."""
    choices: dict[nn.Module, Choice] = {}
    # A part is those of a group's layers which have the same products.
    parts: dict[nn.Module, Hashable] = {}
    switches: dict[nn.Module, list[LinearSwitch]] = {}
    for group in groups:
        for layer, (report, products) in _checked(group).items():
            choices[layer.module] = Choice(report)
            if report.note:
                continue
            parts[layer.module] = group, *products
            switches[layer.module] = [
                LinearSwitch(layer.module, [product, *group.thawed], group.freezes, layer.is_tied)
                for product in products
            ]
    if not parts:
        return choices
    ways = [
        with_embeddings([each[i] for each in switches.values() if i < len(each)], embeddings)
        for i in range(max(map(len, switches.values())))
    ]
    seconds, sizes = contest.time_parts([[], *ways], parts), Counter(parts.values())
    for group in groups:
        for module in (layer.module for layer in group.layers if layer.module in parts):
            part, candidates = parts[module], switches[module]
            plain, *times = (1e6 * x / sizes[part] for x in seconds[part][: 1 + len(candidates)])
            best = candidates[times.index(min(times))]
            wins = contest.part_wins(plain, min(times))
            notes = "" if wins and best is candidates[0] else _SLOWER, group.note
            report = replace(
                choices[module].report,
                runs=best.products[0].name if wins else TORCH,
                note="; ".join(filter(None, notes)),
                torch_us=min([plain, *times[1:]]),
                tiletune_us=times[0],
            )
            choices[module] = Choice(report, best if wins else None)
    return choices


def choose_softmaxes(
    hosts: list[SeenHost], source: Source, layers: Way, contest: Contest
) -> list[Choice]:
    """Times each host whole, since the switch slows its other functions down. `layers` are on."""
    softmaxes = softmax.Softmaxes(source)
    is_right = functools.cache(functools.partial(checking.softmax_is_right, softmaxes))
    notes = {
        host: host.obstacle or ("" if all(map(is_right, host.calls)) else _WRONG) for host in hosts
    }
    parts: dict[nn.Module, Hashable] = {
        host.module: (type(host.module), frozenset(host.calls.items()))
        for host in hosts
        if not notes[host]
    }
    switches = {module: softmax.SoftmaxSwitch(module, softmaxes) for module in parts}
    seconds = contest.time_parts([layers, [*layers, *switches.values()]], parts) if parts else {}
    choices, sizes = [], Counter(parts.values())
    for host in hosts:
        shape = "softmax " + "x".join(map(str, host.calls.most_common(1)[0][0][0]))
        report = LayerReport(host.name, shape, TORCH, notes[host] or _SLOWER, host.calls.total())
        switch = None
        if part := parts.get(host.module):
            plain, ours = (1e6 * x / sizes[part] for x in seconds[part])
            sources = tuple(sorted({softmaxes.kernel(call).answer.source for call in host.calls}))
            report = replace(report, torch_us=plain, tiletune_us=ours, sources=sources)
            if contest.part_wins(plain, ours):
                report, switch = replace(report, runs="tiletune", note=""), switches[host.module]
        choices.append(Choice(report, switch))
    return choices
