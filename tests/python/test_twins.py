"""Random sequences of ordinary operations, on a plain model and on its accelerated twin."""

import copy
import io
import logging
import pickle
import random
import warnings

import peft
import safetensors.torch
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune
from torch.testing import assert_close
from torch_support import TorchTest, accelerate, frozen_in, gpt2, llama, tokens

from tiletune.torch import restore
from tiletune.torch.survey import is_linear


class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.scale = nn.Linear(24, 24), 1.0

    def forward(self, x):
        return nn.functional.softmax(self.gate(x) * self.scale, -1) + torch.rand(24) / 9 + x


def stack():
    layers = [nn.Linear(24, 40), nn.GELU(), nn.Linear(40, 24, bias=False), Router()]
    return nn.Sequential(*layers, nn.Linear(24, 24), nn.Dropout(0.1), nn.Linear(24, 24)).eval()


class Encoder(nn.Module):
    """The encoder's fast path gives zeros for padding, and its other path does not."""

    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(24, 2, 32, dropout=0.0, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 1), nn.Linear(24, 24)

    def forward(self, x):
        padding = torch.arange(x.shape[1]).expand(x.shape[0], -1) > 2
        return self.head(self.encoder(x, src_key_padding_mask=padding)).softmax(-1)


class Twin:
    """A model, and what its user has kept of it. Each public method is an operation."""

    def __init__(self, model):
        self.model, self.kept = model, []

    def _input(self, count):
        if hasattr(self.model, "config"):
            return tokens(count)
        return torch.randn(2, count, 24).to(next(self.model.parameters()).dtype)

    def _run(self, model=None, count=5):
        out = (self.model if model is None else model)(self._input(count))
        return getattr(out, "logits", out)

    def _layer(self):
        layers = [module for module in self.model.modules() if is_linear(module)]
        return layers[int(torch.randint(len(layers), ()))]

    def write_in_place(self):
        self._layer().weight.mul_(-1.5)

    def write_through_data(self):
        self._layer().weight.data += 0.05

    def write_a_row(self):
        self._layer().weight[1] = 0.3

    def write_through_numpy(self):
        self._layer().weight.detach().numpy()[0] = -0.3

    def write_as_out(self):
        weight = self._layer().weight
        torch.mul(torch.randn(weight.shape), 0.1, out=weight)

    def write_many(self):
        torch._foreach_mul_(list(self.model.parameters()), 0.8)

    def write_through_state(self):
        for tensor in self.model.state_dict().values():
            tensor.mul_(0.9)

    def write_in_inference_mode(self):
        with torch.inference_mode():
            self._layer().weight.neg_()

    def initialise(self):
        nn.init.normal_(self._layer().weight, std=0.1)

    def keep_a_view(self):
        self.kept.append(self._layer().weight.data[:9])

    def keep_an_alias(self):
        alias = torch.empty(0)
        alias.data = self._layer().weight
        self.kept.append(alias)

    def keep_a_parameter(self):
        self.kept.append(self._layer().weight)

    def write_to_what_was_kept(self):
        for tensor in self.kept:
            tensor.data.mul_(-1)

    def replace_data(self):
        weight = self._layer().weight
        weight.data = torch.randn(weight.shape[::-1]).T / 9

    def replace_parameters(self):
        layer = self._layer()
        layer.weight = nn.Parameter(torch.randn(layer.weight.shape) / 9)
        layer.bias = None if isinstance(layer, nn.Linear) else layer.bias

    def load_state(self):
        state = {name: 1.1 * tensor for name, tensor in self.model.state_dict().items()}
        self.model.load_state_dict(state, assign=bool(torch.rand(()) < 0.5))

    def read(self):
        return (
            self._layer().weight.sum(0),
            torch.tensor(self._layer().weight),
            self._layer().weight.tolist(),
        )

    def read_as_another_type(self):
        return torch.as_tensor(self._layer().weight, dtype=torch.float64)

    def save(self):
        state = {
            name: tensor.contiguous().clone() for name, tensor in self.model.state_dict().items()
        }
        return safetensors.torch.load(safetensors.torch.save(state))

    def share(self):
        self.model.share_memory()

    def convert(self):
        self.model.double().float()

    def run_in_float64(self):
        return self._run(copy.deepcopy(self.model).double())

    def run_at_another_size(self):
        return self._run(count=int(torch.randint(1, 20, ())))

    def run_under_autocast(self):
        with torch.autocast("cpu"):
            return self._run()

    def run_with_other_weights(self):
        weights = {name: p * 0.5 for name, p in self.model.named_parameters()}
        return self._run(lambda x: torch.func.functional_call(self.model, weights, x))

    def run_a_shallow_copy(self):
        twin = copy.copy(layer := self._layer())
        twin._parameters = {
            name: None if p is None else 2 * p for name, p in layer._parameters.items()
        }
        return twin(torch.ones(3, getattr(layer, "in_features", None) or layer.nx))

    def train_a_step(self):
        optimiser = torch.optim.SGD(self.model.parameters(), 0.1)
        with torch.enable_grad():
            loss = self._run().square().mean()
        self._run()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    def differentiate_forward(self):
        layer, dual = self._layer(), torch.autograd.forward_ad
        x = torch.ones(3, getattr(layer, "in_features", None) or layer.nx)
        with dual.dual_level():
            return dual.unpack_dual(layer(dual.make_dual(x, x))).tangent

    def count_operations(self):
        seen = []

        class Counting(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                seen.append(func in (nn.functional.linear, torch.addmm))
                return func(*args, **(kwargs or {}))

        with Counting():
            self._run()
        return sum(seen)

    def hook(self):
        self._layer().register_forward_hook(halve)
        self._layer().register_forward_pre_hook(negate)

    def wrap_forward(self):
        layer = self._layer()
        layer.forward = Wrapped(layer.forward)

    def change_settings(self):
        for module in self.model.modules():
            if isinstance(module, Router):
                module.scale += 1.0
        self.model.train(not self.model.training)

    def prune(self):
        prune.random_unstructured(layer := self._layer(), "weight", 0.5)
        if torch.rand(()) < 0.7:
            prune.remove(layer, "weight")

    def normalise(self):
        layer = parametrizations.weight_norm(self._layer())
        layer.parametrizations.weight.original0.mul_(2)
        out = self._run()
        parametrize.remove_parametrizations(layer, "weight")
        return out

    def merge_a_lora(self):
        names = [name for name, module in self.model.named_modules() if is_linear(module)]
        names = [name for name in names if "head" not in name and "out_proj" not in name][-2:]
        config = peft.LoraConfig(r=2, lora_alpha=4, target_modules=names, init_lora_weights=False)
        is_training, adapted = self.model.training, peft.get_peft_model(self.model, config)
        out = self._run(adapted)
        self.model = adapted.merge_and_unload(safe_merge=bool(torch.rand(()) < 0.5))
        self.model.requires_grad_(True).train(is_training)
        return out

    def quantise(self):
        quantised = torch.ao.quantization.quantize_dynamic(self.model, {nn.Linear})
        return repr(quantised) == repr(self.model), repr(quantised).count("DynamicQuantized")

    def deep_copy(self):
        self.model = copy.deepcopy(self.model)

    def pickle(self):
        return self._run(pickle.loads(pickle.dumps(self.model)))

    def script(self):
        layer = self._layer()
        if isinstance(self.model, nn.Sequential) or isinstance(layer, nn.Linear):
            whole = isinstance(self.model, nn.Sequential)
            torch.jit.save(torch.jit.script(self.model if whole else layer), saved := io.BytesIO())
            loaded = torch.jit.load(io.BytesIO(saved.getvalue()))
            return self._run(loaded) if whole else loaded(torch.ones(layer.in_features))
        return None

    def trace(self):
        layer = self._layer()
        x = torch.ones(3, getattr(layer, "in_features", None) or layer.nx)
        return torch.jit.trace(layer, x)(2 * x), torch.fx.symbolic_trace(nn.Sequential(layer))(x)

    def export(self):
        layer = self._layer()
        x = torch.ones(3, getattr(layer, "in_features", None) or layer.nx)
        return torch.export.export(layer, (x,), strict=False).module()(2 * x)

    def compile(self):
        torch.compiler.reset()
        layer = self._layer()
        x = torch.randn(3, getattr(layer, "in_features", None) or layer.nx)
        compiled = torch.compile(nn.Sequential(layer), backend="aot_eager")
        outs = [compiled(x)]
        with torch.enable_grad():
            outs.append(compiled(x))
        layer.weight.mul_(-1)
        return *outs, compiled(x)

    def restore(self):
        restore(self.model)


def halve(module, inputs: tuple[torch.Tensor], out):
    return out / 2


def negate(module, inputs: tuple[torch.Tensor]):
    return (-inputs[0],)


class Wrapped:
    def __init__(self, forward):
        self.forward = forward

    def __call__(self, x):
        return self.forward(x) + 0.1


OPERATIONS = sorted(name for name in vars(Twin) if not name.startswith("_"))


def assert_near(ours, theirs, tolerance):
    if isinstance(theirs, tuple | dict):
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            assert_near(ours[key], theirs[key], tolerance)
    elif isinstance(theirs, torch.Tensor):
        tolerance = max(tolerance, 4 * torch.finfo(theirs.dtype).eps)
        assert_close(ours, theirs, rtol=0, atol=tolerance * (float(theirs.abs().max()) + 1e-3))
    else:
        assert_close(ours, theirs, rtol=0, atol=tolerance)


class TwinsTest(TorchTest):
    def setUp(self):
        super().setUp()
        self.enter(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
        self.addCleanup(logging.disable, logging.NOTSET)

    def play(self, plain, ours, names, seed, tolerance):
        """Returns how many operations were done before one failed on the plain model."""
        for step, name in enumerate(names):
            for operation in (name, "_run"):
                torch.manual_seed(100 * seed + step)
                try:
                    expected = getattr(plain, operation)()
                except Exception:
                    return step
                torch.manual_seed(100 * seed + step)
                assert_near(getattr(ours, operation)(), expected, tolerance)
        return len(names)

    def check(self, tolerance, refused="", **how):
        done, operations = set(), [name for name in OPERATIONS if name != refused]
        for number, make in enumerate(
            (stack, lambda: llama(attn_implementation="eager"), gpt2, Encoder)
        ):
            torch.manual_seed(number)
            model = make().eval()
            switched = copy.deepcopy(model)
            report = accelerate(switched, Twin(switched)._run, **how)
            self.assertTrue(any(layer.runs.startswith("tiletune") for layer in report.layers))
            self.assertEqual(frozen_in(switched) > 0, bool(how))
            # Each operation comes first once, since a frozen model meets only that one untouched.
            for seed, first in enumerate(operations if number < 2 else operations[number % 2 :: 2]):
                names = [first, *random.Random(100 * number + seed).choices(operations, k=3)]
                names.append("write_to_what_was_kept")
                with self.subTest(model=type(model).__name__, names=names):
                    twins = Twin(copy.deepcopy(model)), Twin(copy.deepcopy(switched))
                    done.update(names[: self.play(*twins, names, seed, tolerance)])
        self.assertEqual(done, set(operations))

    def test_by_default(self):
        self.check(1e-4)

    def test_frozen(self):
        self.check(1e-4, "keep_an_alias", freeze=True)

    def test_in_int8(self):
        self.check(0.08, "normalise", quantize="w8a8")

    def test_what_a_frozen_weight_refuses_is_not_silent(self):
        for operations, how in (
            (["keep_an_alias", "write_to_what_was_kept"], {"freeze": True}),
            (["normalise"], {"quantize": "w8a8"}),
        ):
            twin = Twin(stack())
            accelerate(twin.model, twin._run, **how)
            with self.assertRaises(RuntimeError):
                for name in operations:
                    getattr(twin, name)()
