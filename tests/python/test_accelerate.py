import copy
import io
import subprocess
import sys
import unittest
from unittest import mock

import torch
import transformers
from torch import nn
from torch.testing import assert_close
from torch_support import TorchTest, gpt2, llama, tokens

import tiletune
from tiletune.torch import accelerate, record, restore
from tiletune.torch.packed import PackedParameter


def packed_in(model):
    return sum(type(parameter) is PackedParameter for parameter in model.parameters())


class RecordTest(TorchTest):
    def test_every_device_and_mode_gives_the_same_workload(self):
        def recorded(device, mode):
            model, ids = llama(attn_implementation="eager").to(device), tokens(5).to(device)
            with mode():
                return dict(record(lambda: model(ids)))

        workload = recorded("cpu", torch.no_grad)
        self.assertEqual(workload[tiletune.Matmul(5, 70, 48, trans_b=True)], 4)
        self.assertEqual(workload[tiletune.Matmul(5, 101, 48, trans_b=True)], 1)
        self.assertEqual(workload[tiletune.Softmax((1, 4, 5, 5))], 2)
        self.assertEqual(sum(n for p, n in workload.items() if getattr(p, "batch", 1) == 4), 4)
        self.assertEqual(recorded("cpu", torch.inference_mode), workload)
        self.assertEqual(recorded("meta", torch.enable_grad), workload)

    def test_a_saved_workload_is_read_by_the_command_line(self):
        model = gpt2()
        record(lambda: model(tokens(3))).save(self.folder / "shapes.csv")
        rows = self.cli("shapes shapes.csv").stdout.splitlines()
        self.assertIn("matmul,3,144,48,1,f32,f32,0,0,1,none,,,2,transformer.h.*.attn.c_attn", rows)
        self.assertEqual(len(rows), 6)

    def test_layouts_are_told_and_what_is_no_problem_is_counted(self):
        a = torch.ones(6, 10)
        with self.assertWarnsRegex(UserWarning, "1 calls of aten::mm in torch.float64"):
            workload = record(lambda: (a[:, :4].T @ a[:, :3], a.double() @ a.double().T))
        self.assertEqual(
            dict(workload), {tiletune.Matmul(4, 3, 6, trans_a=True, lda=10, ldb=10): 1}
        )


class AccelerateTest(TorchTest):
    def accelerated(self, model, **how):
        self.plain = copy.deepcopy(model)
        self.report = accelerate(model, lambda: model(tokens(5)), **{"budget": 0, **how})
        return model

    def assert_agrees(self, model, count=5, **tolerance):
        assert_close(model(tokens(count)).logits, self.plain(tokens(count)).logits, **tolerance)

    def test_layers_softmaxes_and_activations_are_switched_and_agree(self):
        for make, fused in ((lambda: llama(attn_implementation="eager"), "with silu"), (gpt2, "")):
            model = self.accelerated(make())
            self.assertEqual({layer.runs for layer in self.report.layers}, {"tiletune"})
            self.assertIn(fused, {layer.note for layer in self.report.layers})
            for count in (5, 1, 33):
                self.assert_agrees(model, count)
            options = {"max_new_tokens": 8, "do_sample": False, "pad_token_id": 0}
            assert_close(
                model.generate(tokens(3), **options), self.plain.generate(tokens(3), **options)
            )
            self.assertEqual(
                packed_in(model), sum("softmax" not in x.shape for x in self.report.layers)
            )

    def test_narrow_types_agree(self):
        for dtype in (torch.bfloat16, torch.float16):
            self.assert_agrees(self.accelerated(llama().to(dtype)), atol=0.02, rtol=0.02)
            self.assertEqual({layer.runs for layer in self.report.layers}, {"tiletune"})

    def test_a_hook_still_sees_a_fused_layers_own_output(self):
        model, seen = self.accelerated(llama()), []
        for each in (model, self.plain):
            each.model.layers[0].mlp.gate_proj.register_forward_hook(lambda *x: seen.append(x[2]))
        self.assert_agrees(model)
        assert_close(*seen)

    def test_pytorch_stays_where_it_is_faster_or_other_code_uses_the_weight(self):
        layer = nn.TransformerEncoderLayer(16, 2, 32).eval()
        report = accelerate(layer, lambda: layer(torch.ones(3, 1, 16)), budget=0)
        self.assertEqual([x.runs for x in report.layers], ["torch", "tiletune", "tiletune"])
        self.delays["launch"] = 0.012
        self.assertEqual(packed_in(self.accelerated(llama())), 0)
        self.assertEqual({layer.note for layer in self.report.layers}, {"PyTorch is faster"})

    def test_state_copies_and_saving_see_the_true_weights(self):
        model = self.accelerated(llama())
        count = packed_in(model)
        assert_close(model.state_dict(), self.plain.state_dict(), atol=0, rtol=0)
        twin = copy.deepcopy(model)
        model.save_pretrained(self.folder / "saved")
        torch.save(model, buffer := io.BytesIO())
        self.assertEqual(packed_in(model), count)
        self.assertNotIn(b"tiletune", buffer.getvalue())
        buffer.seek(0)
        loaded = transformers.AutoModelForCausalLM.from_pretrained(self.folder / "saved")
        for other in (twin, loaded, torch.load(buffer, weights_only=False)):
            self.assert_agrees(other)
            self.assertIs(other.lm_head.weight, other.model.embed_tokens.weight)
        self.assertEqual(packed_in(twin), count)

    def test_changed_weights_take_effect_and_are_packed_again(self):
        model = self.accelerated(llama())
        count = packed_in(model)
        for parameter in self.plain.parameters():
            parameter.mul_(1.5)
        model.load_state_dict(self.plain.state_dict())
        self.assert_agrees(model)
        self.assertEqual(packed_in(model), count)
        views = [each.model.layers[0].mlp.up_proj.weight.data for each in (model, self.plain)]
        self.assert_agrees(model)
        for view in views:
            view[0] = 1
        self.assert_agrees(model)
        model.double(), self.plain.double()
        self.assert_agrees(model)

    def test_gradients_flow_and_restore_gives_the_bits_back(self):
        model = self.accelerated(llama())
        with torch.enable_grad():
            for each in (model, self.plain):
                each(tokens(5)).logits.sum().backward()
        assert_close(model.lm_head.weight.grad, self.plain.lm_head.weight.grad)
        self.assert_agrees(model)
        restore(model)
        self.assertEqual(
            [type(m) for m in model.modules()], [type(m) for m in self.plain.modules()]
        )
        self.assertEqual(packed_in(model), 0)
        self.assert_agrees(model, atol=0, rtol=0)

    def test_it_compiles_into_one_graph(self):
        model, graphs = self.accelerated(llama()), []

        def backend(graph, _):
            graphs.append(graph.code)
            return graph

        self.assert_agrees(torch.compile(model, backend=backend, fullgraph=True))
        self.assertEqual([code.count("tiletune.linear") for code in graphs], [packed_in(model)])
        self.assert_agrees(torch.compile(model, backend="aot_eager", dynamic=True), 9)

    def test_a_new_size_borrows_and_is_logged_and_a_bundle_is_enough_to_serve(self):
        model = self.accelerated(llama(), db=self.folder / "t.db", budget=3)
        self.assertEqual((self.report.tuned, self.report.misses), (5, []))
        self.assert_agrees(model, 6)
        self.assertEqual({problem.m for problem in self.report.misses}, {6})
        restore(model)
        self.assertEqual(len(self.lines("--db t.db misses")), 5)
        self.cli("--db t.db export bundle.jsonl")
        self.accelerated(llama(), bundle=self.folder / "bundle.jsonl", budget=60)
        self.assertEqual((self.report.tuned, self.report.misses), (0, []))
        self.assertEqual({layer.sources for layer in self.report.layers}, {("measured",)})

    def test_a_run_between_forward_and_backward_leaves_the_gradients_right(self):
        def gradient(model):
            with torch.enable_grad():
                loss = model(tokens(5)).logits.square().sum()
            model(tokens(5))
            loss.backward()
            return model.transformer.wpe.weight.grad

        model = self.accelerated(gpt2())
        assert_close(gradient(model), gradient(self.plain))
        model(tokens(5))
        self.assertGreater(packed_in(model), 0)

    def test_only_what_a_trace_shows_truly_is_fused(self):
        class Branching(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(8, 8)

            def forward(self, x):
                out = torch.relu(self.layer(x))
                return out if isinstance(x, torch.Tensor) else -out

        shared, x = nn.Linear(8, 8), torch.randn(3, 8)
        parents = [nn.Sequential(shared, activation) for activation in (nn.ReLU(), nn.SiLU())]
        nested = nn.Sequential(nn.Linear(8, 8), nn.GELU())
        model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nested, *parents, Branching())
        expected = model(x)
        report = accelerate(model, lambda: model(x), budget=0)
        self.assertEqual(
            [layer.note for layer in report.layers], ["with relu", "with gelu", "", ""]
        )
        with mock.patch.object(
            nn.ReLU, "forward", autospec=True, side_effect=nn.ReLU.forward
        ) as relu:
            assert_close(model(x), expected)
        self.assertEqual([call.args[0] for call in relu.call_args_list], [parents[0][1]])

    def test_a_covered_size_is_no_miss(self):
        self.start()
        model = nn.Linear(40, 24)
        # Records for both ends are not yet a table.
        inputs = [torch.ones(rows, 40) for rows in (1, 2, 40)]
        accelerate(model, lambda: list(map(model, inputs)), server=self.address, budget=1)
        report = accelerate(
            model, lambda: model(torch.ones(2, 40)), server=self.address, budget=5, cover_m=(1, 40)
        )
        self.stop()
        x = torch.randn(23, 40)
        assert_close(model(x), x @ model.state_dict()["weight"].T + model.bias)
        self.assertEqual(report.misses, [])

    def test_int8_is_close_and_follows_new_weights(self):
        model = self.accelerated(llama(), quantize="w8a8")
        self.assertEqual({layer.runs for layer in self.report.layers}, {"tiletune int8"})
        self.assertTrue(all(1e-3 < layer.error < 0.03 for layer in self.report.layers))
        for each in (model, self.plain):
            each.model.layers[1].mlp.down_proj.weight.mul_(-9)
        self.assert_agrees(model, atol=0.02, rtol=0)
        restore(model)
        self.assert_agrees(model, atol=0, rtol=0)

    def test_a_layer_that_int8_would_spoil_keeps_its_type(self):
        model, x = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 8)), torch.randn(4, 64)
        # One huge input sets each token's scale, and so rounds all that matters to zero.
        x[:, 0], model[0].weight[:, 0] = 1000, 0
        expected = model(x)
        first, second = accelerate(model, lambda: model(x), quantize="w8a8", budget=0).layers
        self.assertEqual((first.runs, first.note), ("tiletune", "int8 is too coarse"))
        self.assertEqual(second.runs, "tiletune int8")
        assert_close(model(x), expected, atol=0.03, rtol=0)

    def test_pytorchs_int8_is_not_used_where_one_token_would_spoil_the_others(self):
        model, x = nn.Linear(64, 64, bias=False), torch.randn(40, 64)
        x[0] *= 1000
        expected = model(x)
        self.delays |= {"linear": 0.02, "launch": 0.005, "linear_dynamic": 0}
        report = accelerate(model, lambda: (model(x), model(x[-1:])), quantize="w8a8", budget=0)
        self.assertEqual(report.layers[0].runs, "tiletune int8")
        assert_close(model(x)[1:], expected[1:], atol=0.05, rtol=0)

    def test_a_users_kernel_runs_the_layers_unless_it_is_wrong(self):
        import for_layers

        for kernel in (for_layers.bare, for_layers.full):
            model = self.accelerated(llama(attention_bias=True), kernel=kernel)
            for_layers.calls.clear()
            self.assert_agrees(model)
            self.assertEqual(for_layers.calls, [(kernel.name, 64)] * 15)
            model.save_pretrained(self.folder / kernel.name)
        self.accelerated(llama(), kernel=for_layers.wrong)
        self.assertEqual({layer.note for layer in self.report.layers}, {"the output differs"})

        layer = nn.Linear(8, 8)
        report = accelerate(
            layer,
            lambda: layer(torch.ones(20, 8)),
            kernel=for_layers.bare,
            db=self.folder / "t.db",
            budget=5,
        )
        self.assertEqual(report.layers[0].sources, ("measured",))

    def test_memory_does_not_double(self):
        code = """if True:
            import torch, tiletune
            from torch_support import slowed_contests
            resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
            model = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(32)])
            with torch.no_grad(), slowed_contests({"linear": 0.02}):
                tiletune.torch.accelerate(model[:1], lambda: model[0](torch.ones(1024)), budget=0)
                before = resident()
                tiletune.torch.accelerate(model, lambda: model(torch.ones(1024)), budget=0)
            print((resident() - before) / 2**27, type(model[9].weight).__name__)"""
        growth, kind = subprocess.check_output([sys.executable, "-c", code], text=True).split()
        self.assertEqual(kind, "PackedParameter")
        self.assertLess(float(growth), 0.1)

    def test_nothing_but_a_bad_bundle_stops_a_program_that_can_serve(self):
        model = nn.Linear(8, 8)

        def warning(**how):
            with self.assertLogs("tiletune", "WARNING") as logs:
                report = accelerate(model, lambda: model(torch.ones(3, 8)), **how)
            self.assertEqual(report.layers[0].sources, ("default",))
            return "\n".join(logs.output)

        self.assertIn("cannot reach tiletuned", warning(server=self.address))
        self.start("--tune-devices=none")
        self.assertIn("is in use by tiletuned", warning(db=self.folder / "t.db"))
        (self.folder / "empty.jsonl").write_text("")
        self.assertIn("holds no records", warning(bundle=self.folder / "empty.jsonl"))
        problem = "matmul --m 3 --n 8 --k 8 --trans-b --bias --b-format packed"
        self.cli(f"--db warm.db tune {problem} --cache-mode warm --budget 0.5s")
        self.cli("--db warm.db export warm.jsonl")
        self.assertRegex(warning(bundle=self.folder / "warm.jsonl"), "cold; .* warm")

    def test_ranks_that_share_a_new_database_tune_once(self):
        done = self.python(
            """
import os, torch, tiletune.torch
torch.set_num_threads(1)
model, x = torch.nn.Linear(24, 24), torch.randn(4, 24)
for _ in range(3):
    os.fork()
with torch.no_grad():
    report = tiletune.torch.accelerate(model, lambda: model(x), db="t.db", budget=2)
os.write(1, f"{report.tuned}{report.layers[0].sources[0]} ".encode())
try:
    while True:
        assert os.wait()[1] == 0
except ChildProcessError:
    pass
"""
        )
        self.assertEqual(sorted(done.stdout.split()), ["0measured"] * 7 + ["1measured"])

    def test_bad_arguments_name_their_cause(self):
        model = nn.Linear(2, 2)
        (self.folder / "cut.jsonl").write_text('\n{"problem": ')
        for how, message in [
            ({}, "give db=, server= or bundle="),
            ({"budget": -1}, "budget must be"),
            ({"quantize": "int4"}, "quantize must be"),
            ({"db": "a", "server": "b"}, "not both"),
            ({"bundle": self.folder / "cut.jsonl"}, "cut.jsonl:2: the file is truncated"),
            ({"server": ""}, "must not be empty"),
        ]:
            with self.assertRaisesRegex((ValueError, tiletune.TiletuneError), message):
                accelerate(model, lambda: None, **how)


if __name__ == "__main__":
    unittest.main()
