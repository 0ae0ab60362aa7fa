"""The shapes of any model that transformers can build, without its weights."""

import math
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from tiletune.model import Dtype, Matmul
from tiletune.torch.linears import Linear, linears_of
from tiletune.torch.problems import DTYPES
from tiletune.torch.workload import Workload

# Far above any real model. Building a mistaken one would take minutes.
_MOST_LAYERS = 4096
# The names that configurations give to the number of experts that a token goes to.
_CHOSEN = (
    *("num_experts_per_tok", "num_experts_per_token", "top_k_experts", "experts_per_token"),
    *("moe_k", "moe_topk", "moe_top_k", "num_selected_experts"),
)


def build_on_meta(config: Any) -> nn.Module:
    """Builds the class that `architectures` names, or else the causal or the bare model."""
    import transformers

    if (getattr(config.get_text_config(), "num_hidden_layers", 0) or 0) > _MOST_LAYERS:
        raise ValueError(f"there are more than {_MOST_LAYERS} layers")
    with torch.device("meta"):
        for name in config.architectures or ():
            kind = getattr(transformers, name, None)
            if isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel):
                return kind(config)
        is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        auto = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModel
        return auto.from_config(config, trust_remote_code=False)


def _chosen_experts(config: Any) -> int:
    for section in (config, getattr(config, "ffn_config", None)):
        for key in _CHOSEN:
            if chosen := getattr(section, key, None):
                return int(max(chosen) if isinstance(chosen, list) else chosen)
    return 1


def linears_of_transformer(model: Any, notes: list[str]) -> list[Linear]:
    unknown: list[str] = []
    width = getattr(model.config.get_text_config(), "hidden_size", 0)
    linears = list(linears_of(model, width, unknown))
    if unknown:
        names = sorted({re.sub(r"\.\d+\.", ".*.", name) for name in unknown})
        notes.append(f"left out, as weights that are in no linear layer: {', '.join(names)}")
    return linears


def shapes_of(
    config: Any, tokens: Sequence[int], dtype: Dtype | None, sampled: int | None, notes: list[str]
) -> Workload:
    """A problem for each linear layer and number of tokens. What was assumed goes to `notes`."""
    text = config.get_text_config()
    # Building the model may write PyTorch's default type into the configuration.
    dtype = dtype or DTYPES.get(text.dtype or config.dtype)
    if dtype is None:
        notes.append("assumed: f32, since no supported type is given (see --dtype)")
    if getattr(config, "quantization_config", None):
        notes.append("not modelled: quantization_config, which `tiletune shapes FOLDER` reads")
    model = build_on_meta(config)
    if config.architectures and type(model).__name__ not in config.architectures:
        notes.append(f"assumed: {type(model).__name__}, as transformers has no such architecture")
    head = model.get_output_embeddings()
    logits = [name for name, module in model.named_modules() if module is head]
    workload = Workload()
    for linear in linears_of_transformer(model, notes):
        is_logits = linear.name in logits
        for count in tokens:
            chosen = count * _chosen_experts(text) if linear.experts > 1 else count
            rows = math.ceil(chosen / linear.experts)
            problem = Matmul(
                m=min(rows, sampled) if is_logits and sampled else rows,
                n=linear.n,
                k=linear.k,
                dtype=dtype or "f32",
                trans_b=linear.trans_b,
                bias=linear.bias,
                batch=linear.batch,
            )
            # A list of experts yields a layer for each expert, and a stack yields one for all.
            is_listed = re.search(r"\.experts\.(expert_)?\d+", linear.name)
            active = min(linear.experts, chosen) / (linear.experts if is_listed else 1)
            work = problem.m * linear.n * linear.k * linear.batch / 1e6
            workload.add(problem, linear.name, active * work)
    return workload
