"""The three readers of a model's shapes, held against transformers' own models."""

import contextlib
import csv
import gzip
import json
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path

import families
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import tiletune.torch
from tiletune.torch.shapes import linears_of_transformer

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

IDS = torch.ones(1, 5, dtype=torch.long)
SMALL = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}
TEXT = {**SMALL, "vocab_size": 90, "intermediate_size": 48}
GPT2 = {"n_embd": 32, "n_head": 4, "n_layer": 2, "vocab_size": 90}
T5 = {"d_model": 32, "d_kv": 6, "d_ff": 40, "num_layers": 1, "vocab_size": 90}
# Each model's class, its settings, and its inputs.
MODELS = [
    ("LlamaForCausalLM", {**TEXT, "num_key_value_heads": 2}, {"input_ids": IDS}),
    ("GPT2LMHeadModel", GPT2, {"input_ids": IDS}),
    ("BertForMaskedLM", TEXT, {"input_ids": IDS}),
    ("BertForSequenceClassification", TEXT, {"input_ids": IDS}),
    ("T5ForConditionalGeneration", T5, {"input_ids": IDS, "decoder_input_ids": IDS}),
    ("ViTModel", {**SMALL, "image_size": 32}, {"pixel_values": torch.ones(1, 3, 32, 32)}),
]


def build(name, settings):
    kind = getattr(transformers, name)
    return kind(kind.config_class(**settings)).eval()


def layers_of(workload):
    return {(p.k, p.n, p.bias) for p in workload if getattr(p, "batch", 0) == 1 and p.k > 1}


class FamilyTest(unittest.TestCase):
    def setUp(self):
        warnings.simplefilter("ignore")

    def test_the_table_has_the_defaults_of_transformers(self):
        self.assertEqual(families.DEFAULTS.read_text(), families.defaults_text())

    def test_every_listed_family_matches_with_other_sizes_and_switches(self):
        for type_ in families.listed():
            for settings in families.variations(type_):
                with self.subTest(type_, settings=settings):
                    config = transformers.AutoConfig.for_model(type_, **settings)
                    # Only what was varied is written, so the rest must come from the defaults.
                    given = {**settings, "model_type": type_}
                    if type_ in ("nemotron_h", "phi4_multimodal", "qwen2_vl", "qwen2_5_vl"):
                        given = None
                    extra, missing, notes = families.compare(config, given)
                    self.assertEqual((extra, missing), (set(), set()), notes)
                    self.assertNotIn("unverified", notes)

    def test_no_causal_family_is_wrong_in_silence_and_most_match(self):
        matched = 0
        for type_ in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            model = None
            # Transformers cannot build some families from their own defaults.
            with contextlib.suppress(Exception), torch.device("meta"):
                config = transformers.AutoConfig.for_model(type_)
                model = families.class_of(config)(config)
            if model is None:
                continue
            with self.subTest(type_):
                found = {linear.name for linear in linears_of_transformer(model, [])}
                modules = model.named_modules()
                self.assertLessEqual(
                    {n for n, m in modules if isinstance(m, torch.nn.Linear)}, found
                )
                extra, missing, notes = families.compare(config, model=model)
                is_refused = "the configuration has no" in notes or "wrong type" in notes
                if "unverified" not in notes and not is_refused:
                    self.assertEqual((extra, missing), (set(), set()), notes)
                    matched += 1
        print(f"{matched} causal families match", file=sys.stderr)
        self.assertGreaterEqual(matched, 110)


class ExactSourceTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(torch.no_grad())

    def test_a_checkpoint_gives_the_layers_that_run_whether_sharded_or_not(self):
        for name, settings, inputs in MODELS:
            model = build(name, settings)
            ran = layers_of(tiletune.torch.record(lambda m=model, x=inputs: m(**x)))
            for shard in ("1GB", "10KB"):
                with self.subTest(name, shard=shard):
                    model.save_pretrained(self.folder / name / shard, max_shard_size=shard)
                    self.assertEqual(
                        families.shapes(self.folder / name / shard, "--unfused")[0], ran
                    )

    def test_a_checkpoint_and_its_configuration_agree_on_fusion_experts_and_ranks(self):
        experts = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 20}
        for name, settings in (
            (
                "Qwen3MoeForCausalLM",
                {**TEXT, **experts, "vocab_size": 96, "num_key_value_heads": 2},
            ),
            ("Phi3ForCausalLM", {**TEXT, "num_key_value_heads": 2, "pad_token_id": 0}),
            ("GptOssForCausalLM", {**TEXT, "num_key_value_heads": 1, "num_local_experts": 8}),
        ):
            build(name, settings).save_pretrained(self.folder / name)
            for flags in ([], ["--tp", "4"], ["--tp", "2", "--ep", "2"]):
                with self.subTest(name, flags=flags):
                    exact, notes = families.shapes(self.folder / name, *flags)
                    self.assertTrue(exact, notes)
                    self.assertEqual(
                        exact, families.shapes(self.folder / name / "config.json", *flags)[0]
                    )

    def test_a_trace_gives_what_record_sees_gzipped_or_not(self):
        model = build("GPT2LMHeadModel", {**GPT2, "attn_implementation": "eager"})
        with torch.profiler.profile(record_shapes=True) as profile:
            model(IDS)
        profile.export_chrome_trace(str(self.folder / "trace.json"))
        trace = (self.folder / "trace.json").read_bytes()
        (self.folder / "trace.gz").write_bytes(gzip.compress(trace))
        (self.folder / "line.json").write_text(json.dumps(json.loads(trace)))
        tiletune.torch.record(lambda: model(IDS)).save(self.folder / "ran.csv")

        def problems(name):
            command = [families.ROOT / "build/bin/tiletune", "shapes", self.folder / name]
            rows = csv.DictReader(subprocess.check_output(command, text=True).splitlines())
            return sorted(sorted({**row, "weight": "", "name": ""}.items()) for row in rows)

        for name in ("trace.json", "trace.gz", "line.json"):
            self.assertEqual(problems(name), problems("ran.csv"))

    def test_the_python_command_prints_a_workload_and_runs_no_remote_code(self):
        model = build("LlamaForCausalLM", TEXT)
        model.config.save_pretrained(self.folder)
        command = [sys.executable, "-m", "tiletune.torch", "shapes", self.folder]
        (self.folder / "out.csv").write_bytes(
            subprocess.check_output(command, stderr=subprocess.PIPE)
        )
        ran = layers_of(tiletune.torch.record(lambda: model(IDS)))
        self.assertEqual(families.shapes(self.folder / "out.csv")[0], ran)

        (self.folder / "theirs.py").write_text(f"open({str(self.folder / 'ran')!r}, 'w')")
        settings = {"model_type": "theirs", "auto_map": {"AutoConfig": "theirs.Config"}}
        (self.folder / "config.json").write_text(json.dumps(settings))
        refused = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(refused.returncode, 2)
        self.assertIn("custom code", refused.stderr)
        self.assertFalse((self.folder / "ran").exists())
