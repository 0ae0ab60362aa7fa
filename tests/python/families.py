"""Holds `tiletune shapes` against transformers. Run as a script, it rewrites defaults.json."""

import csv
import dataclasses
import importlib
import json
import re
import subprocess
import tempfile
from pathlib import Path

import tomllib
import torch
import transformers

from tiletune.torch.linears import linears_of

ROOT = Path(__file__).parents[2]
TABLE = ROOT / "workload/model/families.toml"
DEFAULTS = TABLE.with_name("defaults.json")
# Layers that `shapes` leaves out, each with the words of the note that must then name it.
LEFT_OUT = {
    r"indexer": "indexer",
    r"shared_expert_gate": "gate of the shared expert",
    r"^(pre|post)_projection": "outside its text_config",
    r"compressor": "compressors",
    r"pooler|classifier|final_proj": "pooler",
    r"vision|visual|image|audio|multi_modal": "_config",
}


def shapes(source, *flags):
    """The matmuls that the command prints, as (K, N, bias), and its notes."""
    command = [ROOT / "build/bin/tiletune", "shapes", source, "--tokens", "1", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    rows = [row for row in csv.DictReader(done.stdout.splitlines()) if row["op"] == "matmul"]
    return {(int(row["k"]), int(row["n"]), row["bias"] == "1") for row in rows}, done.stderr


def listed():
    """The families of the table that claim to be verified."""
    table = tomllib.loads(TABLE.read_text())["family"]

    def is_verified(name):
        return name is None or (
            not table[name].get("Unverified") and is_verified(table[name].get("like"))
        )

    return sorted(
        type_
        for name in table
        if is_verified(name)
        for type_ in [name, *table[name].get("also", ())]
    )


def defaults_of(type_):
    """A family's defaults for the settings that the table reads, before any are derived."""
    read = set(re.findall(r"[a-z][a-z_0-9]*", TABLE.read_text())) | {"index_n_heads"}
    fields = dataclasses.fields(transformers.CONFIG_MAPPING[type_])
    return {
        field.name: field.default
        for field in sorted(fields, key=lambda field: field.name)
        if field.name in read - {"dtype"} and isinstance(field.default, int | str) and field.default
    }


def defaults_text():
    lines = [f"  {json.dumps(type_)}: {json.dumps(defaults_of(type_))}" for type_ in listed()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def class_of(config):
    """The model with the most layers that transformers has for a configuration."""
    for kind in ("SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "CAUSAL_LM", "MASKED_LM"):
        mapping = getattr(transformers, f"MODEL_FOR_{kind}_MAPPING")
        if type(config) in mapping:
            return mapping[type(config)]
    code = importlib.import_module(type(config).__module__.replace("configuration_", "modeling_"))
    name = type(config).__name__.removesuffix("Config")
    return next(
        getattr(code, guess)
        for guess in (
            name + "ForCausalLM",
            name + "Model",
            name.replace("Text", "ThinkerTextModel"),
        )
        if hasattr(code, guess)
    )


def truth_of(model, notes):
    """The model's layers as `shapes --unfused` should list them, less those that `notes` name."""
    layers = set()
    for linear in linears_of(model, getattr(model.config.get_text_config(), "hidden_size", 0), []):
        if any(re.search(name, linear.name) and note in notes for name, note in LEFT_OUT.items()):
            continue
        layer = re.search(r"\.(\d+)\.self_attn\.", linear.name)
        kind = layer and "linear_attention" in notes and model.config.layer_types[int(layer[1])]
        if kind == "linear_attention":
            continue
        is_pair = linear.experts > 1 and linear.name.endswith("gate_up_proj")
        layers.add((linear.k, linear.n // 2 if is_pair else linear.n, linear.bias))
    return layers


def compare(config, settings=None, model=None):
    """What `shapes` has too much and too little for a configuration, and its notes.

    It is given `settings`, or else the configuration as transformers saves it.
    """
    kind = class_of(config)
    settings = {**(settings or config.to_dict()), "architectures": [kind.__name__]}
    with torch.device("meta"):
        model = model or kind(config)
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(settings, file, default=str, indent=0)
        file.flush()
        found, notes = shapes(file.name, "--unfused", "--dtype", "f16")
    truth = truth_of(model, notes)
    return found - truth, truth - found, notes


# Settings without which transformers cannot build a family.
NEEDED = {
    "dots1": {"n_routed_experts": 16, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "hunyuan_v1_dense": {"head_dim": 128},
    "hunyuan_v1_moe": {"head_dim": 128, "num_experts": 16},
    "ministral": {"head_dim": 128},
    "nemotron": {"num_key_value_heads": 8},
}


def variations(type_):
    """Settings of a family: with other sizes, and then also with every switch turned over."""
    base = {**defaults_of(type_), **NEEDED.get(type_, {})}
    fields = dataclasses.fields(transformers.CONFIG_MAPPING[type_])
    sizes = (
        r"(intermediate|embedding|vocab|ffn_hidden)_size|_rank$|ffn_dim|d_ff|d_state|shared_experts"
    )
    few = {
        key: 8 for key in base if re.fullmatch(r"(num|n|encoder|decoder)_(hidden_)?layers?", key)
    }
    if type_ == "gpt_neo":  # Its list of attention types must be as long as its layers.
        few = {}
    resized = {
        key: value + 16 * place
        for place, (key, value) in enumerate(base.items(), 1)
        if re.search(sizes, key) and type(value) is int
    }
    resized = {**NEEDED.get(type_, {}), **few, **resized}
    yield resized
    switches = r"bias|multi_query|new_decoder|k_eq_v"
    yield resized | {
        field.name: not field.default
        for field in fields
        if isinstance(field.default, bool) and re.search(switches, field.name)
    }


if __name__ == "__main__":
    DEFAULTS.write_text(defaults_text())
