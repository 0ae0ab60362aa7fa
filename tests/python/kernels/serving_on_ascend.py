"""Calls kernels of vllm-ascend as it is installed, with just enough of vLLM for them to import."""

import importlib.machinery
import importlib.util
import sys

import ascend_stack  # noqa: F401
import torch
import triton
import triton.language as tl


def stand_in(name, path=(), **attributes):
    spec = importlib.machinery.ModuleSpec(name, None)
    spec.submodule_search_locations = list(path)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(sys.modules[name]).update(attributes)


(home,) = importlib.util.find_spec("vllm_ascend").submodule_search_locations
stand_in("vllm")
stand_in("vllm.triton_utils", HAS_TRITON=True, triton=triton, tl=tl)
stand_in("vllm.distributed.parallel_state", get_tp_group=None)
stand_in("vllm_ascend", [home])
stand_in("vllm_ascend.ops", [f"{home}/ops"])
stand_in("vllm_ascend.ascend_config", get_ascend_config=None)

KNOBS = """
["vllm_ascend.ops.triton.batch_invariant.mean.mean_kernel"]
BLOCK_SIZE = [32, 64]
["vllm_ascend.ops.triton.batch_invariant.rmsnorm._rms_norm_kernel"]
BLOCK_SIZE = [32, 64]
["vllm_ascend.ops.triton.batch_invariant.matmul.matmul_bias_persistent_kernel"]
BLOCK_K = [16, 32]
["vllm_ascend.ops.triton.batch_invariant.matmul.linear_persistent_kernel"]
BLOCK_K = [16, 32]
["vllm_ascend.ops.triton.rms_norm.triton_rms_kernel"]
BLOCK_M = [2, 4]
["vllm_ascend.ops.triton.penalty.apply_all_penalties_kernel"]
BLOCK_SIZE = [32, 64]
["vllm_ascend.ops.triton.fused_gdn_gating.fused_gdn_gating_kernel"]
BLK_BATCHES = [16, 32]
["vllm_ascend.ops.triton.fla.l2norm.l2norm_fwd_kernel2_loop"]
MBLOCK = [8, 16]
["vllm_ascend.ops.triton.kda.l2norm.l2norm_fwd_persistent_kernel"]
MBLOCK = [8, 16]
["vllm_ascend.ops.triton.layernorm_gated._layer_norm_fwd_1pass_kernel_npu"]
BLOCK_N = [32, 128]
"""


def own(name):
    return importlib.import_module(f"vllm_ascend.ops.triton.{name}")


def work():
    own("triton_utils").init_device_properties_triton()
    torch.manual_seed(0)
    x, weight, counts = torch.randn(8, 64), torch.randn(64), torch.randint(3, (8, 64)).int()
    logits, penalties = x.clone(), [torch.rand(8) + 1 for _ in range(3)]
    own("penalty")._apply_all_penalties_triton(logits, counts > 1, counts > 0, counts, *penalties)
    return [
        logits,
        own("batch_invariant.mean").mean_dim(x, 1, dtype=torch.float32),
        own("batch_invariant.rmsnorm").rms_norm(x, weight),
        own("batch_invariant.matmul").matmul_persistent(x, torch.randn(64, 16)),
        own("batch_invariant.matmul").linear_persistent(x.repeat(8, 1), torch.randn(256, 64)),
        own("rms_norm").triton_q_rms(x.view(4, 2, 64), 1e-6),
        own("fused_gdn_gating").fused_gdn_gating_patch(
            weight[:8], x[:, :8].clone(), x[:, 8:16].clone(), weight[8:16]
        ),
        own("fla.l2norm").l2norm_fwd(x),
        own("kda.l2norm").l2norm_fwd(x),
        own("layernorm_gated").layer_norm_fwd_npu(x, weight, None, 1e-6, x + 1, is_rms_norm=True)[
            0
        ],
    ]
