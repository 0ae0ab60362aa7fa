"""What each model is timed on."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor, nn

# The tokens of a short query, and of a passage or a prompt.
SHORT, LONG = 16, 128
# Real text, since the error of int8 depends on the outliers that it brings.
TEXT = (
    "A matrix product is only as fast as its tiling. The cores must share the work evenly, each "
    "tile must fit a cache, and the next weights must arrive before they are needed. "
) * 8


@dataclass
class Case:
    name: str
    rows: int
    # Takes a model or its compiled form, and returns the output to compare.
    run: Callable[[Any], Tensor]


def _odd(draw: random.Random, least: int, most: int) -> int:
    return int(least * (most / least) ** draw.random()) | 1


def _odd_model(name: str) -> nn.Module:
    """A BERT with random weights, whose odd sizes follow from its name."""
    draw = random.Random(name)
    heads = _odd(draw, 3, 9)
    sizes = transformers.BertConfig(
        vocab_size=100,
        hidden_size=heads * _odd(draw, 40, 120),
        intermediate_size=_odd(draw, 500, 3000),
        num_attention_heads=heads,
        num_hidden_layers=8,
    )
    torch.manual_seed(0)
    model = transformers.BertModel(sizes, add_pooling_layer=False)
    model.name_or_path = name
    return model


def _odd_case(tokens: int) -> Case:
    ids = torch.arange(tokens)[None] % 100
    return Case(f"{tokens} tokens", tokens, lambda m: m(ids).last_hidden_state)


def load(name: str, dtype: torch.dtype) -> nn.Module:
    if name.startswith("odd-"):
        return _odd_model(name).to(dtype).eval()
    architectures = transformers.AutoConfig.from_pretrained(name).architectures or [""]
    is_causal = architectures[0].endswith(("CausalLM", "LMHeadModel"))
    kind = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModel
    return kind.from_pretrained(name, dtype=dtype).eval()


def cases_of(name: str, model: Any, batch: int | None) -> list[Case]:
    if name.startswith("odd-"):
        draw = random.Random(f"tokens of {name}")
        return [_odd_case(_odd(draw, 3, 20)), _odd_case(_odd(draw, 20, 150))]
    ids = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    short, long = ids[:, :SHORT].clone(), ids[:, :LONG].clone()
    if batch:
        many, options = long.repeat(batch, 1), {"logits_to_keep": 1} if model.can_generate() else {}
        return [Case(f"{batch} x {LONG} tokens", batch * LONG, lambda m: m(many, **options)[0])]
    if not model.can_generate():
        return [
            Case(f"{SHORT} tokens", SHORT, lambda m: m(short).last_hidden_state),
            Case(f"{LONG} tokens", LONG, lambda m: m(long).last_hidden_state),
        ]
    cache = model(long, use_cache=True).past_key_values
    past = [(layer.keys, layer.values) for layer in cache.layers]
    token = ids[:, LONG : LONG + 1].clone()

    def decode(m: Any) -> Tensor:
        # Each step starts from the same cache, so that all steps do the same work.
        for layer, (keys, values) in zip(cache.layers, past, strict=True):
            layer.keys, layer.values = keys, values
        return m(token, past_key_values=cache, use_cache=True).logits

    return [
        Case(f"prefill {LONG}", LONG, lambda m: m(long, logits_to_keep=1).logits),
        Case("decode", 1, decode),
    ]
