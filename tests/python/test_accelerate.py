"""What `accelerate` switches, and what it says. test_twins.py has what must not change."""

import copy
import functools
import gc
import io
import itertools
import os
import subprocess
import sys
import time
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from math import inf, nan
from unittest import mock, skipIf

import torch
from torch import nn
from torch.testing import assert_close
from torch_support import TorchTest, accelerate, frozen_in, gpt2, llama, tokens

import tiletune
from tiletune.runtime import Kernel
from tiletune.torch import restore
from tiletune.torch.contest import interval_of

FROZEN = ({"freeze": True}, {"quantize": "w8a8"})


class ModelTest(TorchTest):
    def accelerated(self, model, **how):
        self.plain = copy.deepcopy(model)
        self.report = accelerate(model, lambda: model(tokens(5)), **how)
        return model

    def assert_agrees(self, model, count=5, **tolerance):
        assert_close(model(tokens(count)).logits, self.plain(tokens(count)).logits, **tolerance)

    def launches(self, work):
        def spy(name):
            return mock.patch.object(Kernel, name, autospec=True, side_effect=getattr(Kernel, name))

        with spy("launch") as plain, spy("quantize_and_launch") as quantized:
            work()
        return plain.call_count + quantized.call_count


class AccelerateTest(ModelTest):
    def test_layers_and_softmaxes_are_switched_and_agree(self):
        for make, freeze in itertools.product(
            (lambda: llama(attn_implementation="eager"), gpt2), (False, True)
        ):
            model = self.accelerated(make(), freeze=freeze)
            self.assertEqual({layer.runs for layer in self.report.layers}, {"tiletune"})
            self.assertEqual(self.launches(lambda m=model: m(tokens(5))), len(self.report.layers))
            for count in (5, 1, 33):
                self.assert_agrees(model, count)
            options = {"max_new_tokens": 8, "do_sample": False, "pad_token_id": 0}
            assert_close(
                model.generate(tokens(3), **options), self.plain.generate(tokens(3), **options)
            )
            linears = sum("softmax" not in layer.shape for layer in self.report.layers)
            self.assertEqual(frozen_in(model), freeze * linears)

    def test_by_default_no_class_parameter_or_memory_changes_and_restore_leaves_nothing(self):
        def state(model):
            weights = [(id(p), type(p), p.data_ptr(), p._version) for p in model.parameters()]
            return weights, [type(module) for module in model.modules()]

        model = llama(attn_implementation="eager")
        model(tokens(5))
        before, names = state(model), [set(vars(module)) for module in model.modules()]
        self.assertEqual(state(self.accelerated(model)), before)
        restore(model)
        self.assertEqual([set(vars(module)) for module in model.modules()], names)

    def test_narrow_types_agree(self):
        for dtype in (torch.bfloat16, torch.float16):
            self.assert_agrees(self.accelerated(llama().to(dtype)), atol=0.02, rtol=0.02)
            self.assertEqual({layer.runs for layer in self.report.layers}, {"tiletune"})

    def test_edges_match_pytorchs(self):
        class Router(nn.Linear):
            pass

        class Host(nn.Module):
            def forward(self, x):
                return nn.functional.softmax(x, -1), nn.functional.softmax(x, 0)

        host, layer, x = Host(), Router(6, 6), torch.randn(6, 6)
        report = accelerate(nn.ModuleList([host, layer]), lambda: host(layer(x)))
        self.assertEqual([each.runs for each in report.layers], ["tiletune"] * 2)
        odd = [x.clone() for _ in range(4)]
        odd[0][2], odd[1][:, 2], odd[2][1, 1], odd[3][1, 1] = -inf, -inf, inf, nan
        for y in (*odd, x._neg_view(), x.T, x[:0], x[0], x[:1].expand(6, 6), x.double()):
            assert_close(host(y), Host.forward(host, y), equal_nan=True)
            if y.dtype == x.dtype:
                assert_close(layer(y), Router.forward(layer, y), equal_nan=True)
        assert_close(layer(input=x), layer(x))
        with self.assertRaisesRegex(RuntimeError, "shapes cannot be multiplied"):
            layer(x[:, :5])

    def test_it_compiles_into_one_graph(self):
        for how, operator in (({}, "linear"), *((how, "frozen_linear") for how in FROZEN)):
            model, graphs = self.accelerated(llama(), **how), []
            expected, count = model(tokens(5)).logits, frozen_in(model)

            def backend(graph, _, graphs=graphs):
                graphs.append(graph.code)
                return graph

            torch.compiler.reset()
            for compiled in (
                torch.compile(model, backend=backend, fullgraph=True),
                torch.compile(model, backend="aot_eager", dynamic=True),
            ):
                assert_close(compiled(tokens(5)).logits, expected)
            self.assertEqual([code.count(f"tiletune.{operator}") for code in graphs], [15])
            self.assertEqual(frozen_in(model), count)

    def test_a_strict_export_has_only_pytorchs_operators(self):
        model, x = nn.Sequential(nn.Linear(64, 64), nn.ReLU()), torch.rand(3, 64)
        accelerate(model, lambda: model(x))
        exported = torch.export.export(model, (x,), strict=True)
        self.assertNotIn("tiletune", exported.graph_module.code)
        assert_close(exported.module()(x), model(x))

    @skipIf(torch.__version__.startswith("2.7."), "its Dynamo compiles each switched block anew")
    def test_frozen_blocks_share_their_compiled_code(self):
        model, x = (
            nn.Sequential(*(nn.Sequential(nn.Linear(8, 8)) for _ in range(12))),
            torch.ones(8),
        )
        expected, graphs = model(x), []
        accelerate(model, lambda: model(x), freeze=True)
        torch.compiler.reset()

        def backend(graph, _):
            graphs.append(graph)
            return graph

        for block in model:
            x = torch.compile(block, backend=backend, fullgraph=True)(x)
        assert_close(x, expected)
        self.assertEqual((len(graphs), frozen_in(model)), (1, 12))

    def test_odd_modules_and_calls_are_left_to_pytorch(self):
        mapped, bare, used = (nn.Linear(4, 4) for _ in range(3))
        del bare.weight
        scripted, x = torch.jit.script(nn.Linear(4, 4)), torch.ones(3, 4)
        model = nn.ModuleList([nn.LazyLinear(4), bare, mapped, scripted, used])
        compiled = torch.compile(nn.Sequential(used), backend="eager")
        report = accelerate(model, lambda: (torch.vmap(mapped)(x), scripted(x), compiled(x)))
        self.assertEqual([layer.calls for layer in report.layers], [0, 0, 0, 1])
        self.assertEqual(accelerate(nn.Identity(), lambda: None).layers, [])

    def test_more_threads_get_tilings_of_their_own(self):
        model, x = nn.Linear(512, 512), torch.ones(64, 512)
        accelerate(model, lambda: model(x), {"linear": 0.01})
        for threads in (1, min(2, os.cpu_count())):
            torch.set_num_threads(threads)
            with mock.patch.object(Kernel, "launch", autospec=True) as launch:
                model(x)
            self.assertEqual(launch.call_args.args[0].answer.tiling["used_cores"], threads)

    def test_a_deep_copy_keeps_the_gain_and_a_pickle_says_that_it_does_not(self):
        for how in ({}, *FROZEN):
            model = self.accelerated(llama(), **how)
            count, twin = frozen_in(model), copy.deepcopy(model)
            with self.assertLogs("tiletune", "WARNING") as logs:
                torch.save(model, buffer := io.BytesIO())
            self.assertRegex("".join(logs.output), "^[^;]*holds the plain model;[^;]*$")
            self.assertNotIn(b"tiletune", buffer.getvalue())
            self.assertEqual((frozen_in(model), frozen_in(twin)), (count, count))
            self.assertEqual(self.launches(lambda m=twin: m(tokens(5))), 15)
            gone = weakref.ref(model.lm_head)
            del model
            gc.collect()
            self.assertIsNone(gone())

    def test_a_users_kernel_runs_the_layers_unless_it_is_wrong(self):
        import for_layers

        for kernel, freeze in itertools.product((for_layers.bare, for_layers.full), (False, True)):
            model = self.accelerated(llama(attention_bias=True), kernel=kernel, freeze=freeze)
            for_layers.calls.clear()
            self.assert_agrees(model)
            self.assertEqual(for_layers.calls, [(kernel.name, 64)] * 15)
            is_moved = freeze and kernel is for_layers.bare
            weight = model.model.layers[0].mlp.up_proj.weight
            self.assertEqual(weight.is_contiguous(), not is_moved)
            model.save_pretrained(self.folder / kernel.name)
            restore(model)
            self.assertTrue(weight.is_contiguous())
        self.accelerated(llama(), kernel=for_layers.wrong)
        self.assertEqual({layer.note for layer in self.report.layers}, {"the output differs"})

    def test_bad_arguments_name_their_cause(self):
        model = nn.Linear(2, 2)
        (self.folder / "cut.jsonl").write_text('\n{"problem": ')
        for how, message in [
            ({"budget": 60}, "give db=, server= or bundle="),
            ({"budget": -1}, "budget must be"),
            ({"quantize": "int4"}, "quantize must be"),
            ({"require": "tuned"}, "require must be"),
            ({"db": "a", "server": "b"}, "not both"),
            ({"bundle": self.folder / "cut.jsonl"}, "cut.jsonl:2: the file is truncated"),
            ({"server": ""}, "must not be empty"),
        ]:
            with self.assertRaisesRegex((ValueError, tiletune.TiletuneError), message):
                accelerate(model, lambda: None, **how)


class ChoiceTest(ModelTest):
    def test_pytorch_stays_where_it_is_faster(self):
        self.accelerated(llama(attn_implementation="eager"), delays={"launch": 0.002}, freeze=True)
        self.assertEqual({layer.note for layer in self.report.layers}, {"PyTorch is faster"})
        self.assertEqual((self.report.speedup, self.report.interval), (1, (1, 1)))

    def test_each_layer_is_timed_with_the_inputs_that_the_model_gives_it(self):
        wide, narrow = nn.Linear(16, 16), nn.Linear(16, 16)
        # PyTorch is slow only on the wide layer's calls.
        delays = {"launch": 0.002}

        def run():
            for layer, rows, delay in ((wide, 9, 0.02), (narrow, 1, 0)):
                delays["linear"] = delay
                layer(torch.ones(rows, 16))

        report = accelerate(nn.ModuleList([wide, narrow]), run, delays)
        self.assertEqual([layer.runs for layer in report.layers], ["tiletune", "torch"])

    def test_what_slows_the_whole_model_is_undone(self):
        class Fussy(nn.Sequential):
            def forward(self, x):
                time.sleep(0 if type(self[0].weight) is nn.Parameter else 0.03)
                return self[0](x)

        model, x = Fussy(nn.Linear(8, 8)), torch.ones(2, 8)
        report = accelerate(model, lambda: model(x), freeze=True)
        self.assertRegex(str(report), r"it ran at 0\.\d+x, so that was undone")
        self.assertEqual((report.layers[0].runs, report.speedup), ("torch", 1))
        self.assertEqual((frozen_in(model), self.launches(lambda: model(x))), (0, 0))

    def test_a_failing_run_leaves_the_model_plain(self):
        model = nn.Linear(8, 8)

        def run():
            model(torch.ones(8))
            if frozen_in(model):
                raise KeyboardInterrupt

        with self.assertRaises(KeyboardInterrupt):
            accelerate(model, run, freeze=True)
        self.assertEqual((frozen_in(model), self.launches(run)), (0, 0))

    def test_beside_other_work_the_report_says_that_it_cannot_tell(self):
        model, x = nn.Linear(256, 256), torch.ones(2048, 256)
        cores = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, cores)
        os.sched_setaffinity(0, {min(cores)})
        for _ in range(2):
            busy = self.enter(subprocess.Popen(["timeout", "60", "sha1sum", "/dev/zero"]))
            self.addCleanup(busy.terminate)
        report = accelerate(model, lambda: model(x), {"linear": 0.05})
        self.assertEqual((report.layers[0].runs, report.interval), ("tiletune", None))
        self.assertIn("cannot tell the gain, since other work", str(report))

    def test_the_interval_is_that_of_the_sign_test(self):
        found = [interval_of(range(1, count + 1)) for count in (5, 6, 9, 20, 100)]
        self.assertEqual(found, [None, (1, 6), (2, 8), (6, 15), (40, 61)])

    def test_a_fast_path_is_kept(self):
        layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
        report = accelerate(layer, lambda: layer(torch.ones(1, 3, 16)), freeze=True)
        self.assertEqual({x.note for x in report.layers}, {"it did not run"})


class FreezeTest(ModelTest):
    def test_restore_gives_the_bits_back(self):
        for how in FROZEN:
            model = self.accelerated(llama(), **how)
            restore(model)
            self.assertEqual(frozen_in(model), 0)
            self.assert_agrees(model, atol=0, rtol=0)

    def test_a_weight_that_others_use_is_not_frozen(self):
        model, x = nn.Sequential(*(nn.Linear(8, 8) for _ in range(4))), torch.ones(8)
        view = model[0].weight.data[0]
        model[1].share_memory()
        report = accelerate(model, lambda: model(x) * model[2].weight.max(), freeze=True)
        self.assertEqual(
            [layer.note.removeprefix("not frozen: ") for layer in report.layers],
            [
                "another tensor uses its weight's memory",
                "its weight is in shared memory",
                "other code uses its weight",
                "",
            ],
        )
        self.assertEqual((self.launches(lambda: model(x)), view.shape), (4, (8,)))

    def test_a_read_thaws_a_packed_weight_and_says_so_and_int8_comes_back(self):
        for how, left in zip(FROZEN, (0, 15), strict=True):
            model = self.accelerated(llama(), **how)
            expected = model(tokens(5)).logits
            with self.assertLogs("tiletune", "WARNING"):
                state = model.state_dict()
                self.assert_agrees(model)
            assert_close(state, self.plain.state_dict(), atol=0, rtol=0)
            del state
            assert_close(model(tokens(5)).logits, expected)
            self.assertEqual(frozen_in(model), left)
            self.assertEqual(self.launches(lambda m=model: m(tokens(5))), 15)

    def test_threads_read_and_write_while_others_serve(self):
        for how in ({}, *FROZEN):
            model, x = nn.Linear(512, 512, bias=False), torch.ones(4, 512)
            model.weight.fill_(1)
            accelerate(model, lambda m=model, x=x: m(x), **how)

            def serve(twin, x=x):
                with torch.no_grad():
                    return [float(twin(x).min()) for _ in range(5)]

            with ThreadPoolExecutor(3) as pool:
                for turn in range(30):
                    twin = copy.deepcopy(model)
                    served = [pool.submit(serve, twin) for _ in range(2)]
                    read = pool.submit(torch.tensor if turn % 2 else torch.clone, twin.weight)
                    self.assertEqual(twin.weight.data.min(), 1)
                    self.assertEqual(read.result().max(), 1)
                    twin.weight.data = torch.full((512, 512), 2.0)
                    self.assertAlmostEqual(serve(twin)[0], 1024, delta=1)
                    for value in served[0].result() + served[1].result():
                        self.assertIn(round(value), (512, 1024))

    def test_int8_is_close_and_follows_new_weights(self):
        model = self.accelerated(llama(), quantize="w8a8")
        self.assertEqual({layer.runs for layer in self.report.layers}, {"tiletune int8"})
        self.assertTrue(all(1e-3 < layer.error < 0.03 for layer in self.report.layers))
        for each in (model, self.plain):
            each.model.layers[1].mlp.down_proj.weight.mul_(-9)
        with torch.enable_grad():
            model(tokens(5))
        self.assert_agrees(model, atol=0.02, rtol=0)
        self.assertEqual((frozen_in(model), frozen_in(model.share_memory())), (15, 0))
        restore(model)
        self.assert_agrees(model, atol=0, rtol=0)

    def test_int8_is_more_exact_than_pytorchs_on_rows_with_and_without_outliers(self):
        normal = torch.randn(40, 256, generator=torch.Generator().manual_seed(0))
        for x in (normal, normal**3, normal.relu(), normal.clamp(-1, 1)):
            model = nn.Linear(256, 64, bias=False)
            expected = model(x)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                quantization = torch.ao.quantization
                theirs = quantization.quantize_dynamic(
                    nn.Sequential(model), {nn.Linear: quantization.per_channel_dynamic_qconfig}
                )(x)
            report = accelerate(model, functools.partial(model, x), quantize="w8a8")
            self.assertEqual(report.layers[0].runs, "tiletune int8")
            self.assertLess((model(x) - expected).norm(), (theirs - expected).norm())

    def test_a_layer_that_int8_would_spoil_keeps_its_type(self):
        model, x = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 8)), torch.randn(4, 64)
        # One huge input sets each token's scale, and so rounds all that matters to zero.
        x[:, 0], model[0].weight[:, 0] = 1000, 0
        expected = model(x)
        first, second = accelerate(model, lambda: model(x), quantize="w8a8").layers
        self.assertEqual((first.runs, first.note), ("tiletune", "int8 is too coarse"))
        self.assertEqual(second.runs, "tiletune int8")
        assert_close(model(x), expected, atol=0.03, rtol=0)

    def test_pytorchs_int8_is_not_used_where_one_token_would_spoil_the_others(self):
        model, x = nn.Linear(64, 64, bias=False), torch.randn(40, 64)
        x[0] *= 1000
        expected = model(x)
        delays = {"linear": 0.02, "launch": 0.005}
        report = accelerate(model, lambda: (model(x), model(x[-1:])), delays, quantize="w8a8")
        self.assertEqual(report.layers[0].runs, "tiletune int8")
        assert_close(model(x)[1:], expected[1:], atol=0.05, rtol=0)

    def test_memory_does_not_double(self):
        code = """if True:
            import resource, sys, torch
            from torch_support import accelerate, frozen_in
            torch.set_num_threads(1)
            peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            model = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(32)])
            x, slow = torch.ones(1024), {"linear": 0.003}
            accelerate(model[:1], lambda: model[0](x), slow, freeze=True)
            before = peak()
            for freeze in (False, True):
                accelerate(model, lambda: model(x), slow, freeze=freeze)
                print((peak() - before) / 2**27, frozen_in(model))"""
        plain, _, frozen, count = subprocess.check_output([sys.executable, "-c", code]).split()
        self.assertEqual(int(count), 32)
        self.assertLess(float(plain), 0.05)
        self.assertLess(float(frozen), 0.25)
