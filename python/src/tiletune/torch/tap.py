"""Records the matmuls and softmaxes of a whole process, for `tiletune run`.

The modes that `record` uses hold for one thread, and turn off compiled code and fast paths. Kernels
in PyTorch's dispatcher do neither. They pass each call on as it came.
"""

import functools
import threading
from typing import Any

import torch
from torch import Tensor

from tiletune.devices import Device, kind_of
from tiletune.kernels.kernel import Unsupported
from tiletune.model import problem_json
from tiletune.run import plan
from tiletune.run.record import Record
from tiletune.torch.operators import ATTENTION, LINEAR, MATMUL, OPERATORS, problem_of

# Products that are no problem, but are worth a note.
_NOTED = (
    *("aten::addbmm", "aten::_scaled_mm", "aten::_grouped_mm", "npu::npu_grouped_matmul"),
    *("npu::npu_weight_quant_batchmatmul", "npu::npu_mm_all_reduce_base"),
)
# Every call passes this key just before its device's kernel, and few operators use it.
_KEY = "BackendSelect"
_BELOW = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
# An operator that is made of others falls into them at these keys, unless autograd is off.
_AUTOGRAD_KEYS = ("AutogradCPU", "AutogradCUDA")
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_MOST_LINES_KEPT = 2**16

_libraries: dict[str, Any] = {}
_lines: dict[object, bytes] = {}


class _Thread(threading.local):
    is_inside_call = False


_thread = _Thread()


def _layout(value: Any) -> object:
    if not isinstance(value, Tensor):
        return value if type(value) is int else None
    is_plain = value.layout == torch.strided and not value.is_nested
    # Only an NPU's tensor has a format beside its strides.
    format_ = torch.ops.npu.get_npu_format(value) if value.device.type == "npu" else None
    return (value.shape, value.stride(), value.dtype, format_) if is_plain else None


def _line_of(operator: Any, args: Any, kwargs: Any, out: Any, device: torch.device) -> bytes:
    name, kind = operator._schema.name, kind_of(device.type)
    try:
        if name not in OPERATORS or kind.torch_type != device.type:
            raise Unsupported(f"on {device.type}")
        problem = problem_json(problem_of(operator, args, kwargs, out))
    except Unsupported as reason:
        return Record.shape_line({"skipped": f"{name} {reason}"})
    target = "" if kind is Device else kind.current_target()
    return Record.shape_line({"query": {"problem": problem, "target": target}})


def _note(record: Record, operator: Any, args: Any, kwargs: Any, out: Any) -> None:
    first = out[0] if isinstance(out, list | tuple) else out
    # A compiler's tracing runs operators on tensors that have no data.
    if type(first) is not Tensor or first.is_meta or torch._C._meta_in_tls_dispatch_include():
        return
    key = operator, first.device, first.dtype, *map(_layout, (*args, *kwargs.values())), *kwargs
    line = _lines.get(key)
    if line is None:
        if len(_lines) >= _MOST_LINES_KEPT:
            _lines.clear()
        line = _lines[key] = _line_of(operator, args, kwargs, first, first.device)
    record.count_shape(line)


def _under_autograd(operator: Any, backend: str, *args: Any, **kwargs: Any) -> Any:
    """What the dispatcher would do at a backend's autograd key, were the tap not there."""
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    # A program may have registered a kernel of its own, as for results that no batch size changes.
    if not has_kernel(backend):
        return operator._op_dk(_COMPOSITE, *args, **kwargs)
    if has_kernel("Autograd"):
        return operator._op_dk(torch._C.DispatchKey.Autograd, *args, **kwargs)
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*args, **kwargs)


def _kernel_of(record: Record, operator: Any, key: str) -> Any:
    name = operator._schema.name

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if key != _KEY:
            run = functools.partial(_under_autograd, operator, key.removeprefix("Autograd"))
        else:
            run = functools.partial(operator.redispatch, keys & _BELOW)
        if _thread.is_inside_call or (name == MATMUL and args[0].device.type != "npu"):
            return run(*args, **kwargs)
        _thread.is_inside_call = True
        try:
            out = run(*args, **kwargs)
            if name != ATTENTION:
                try:
                    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                        _note(record, operator, args, kwargs, out)
                except Exception as error:
                    record.count_shape(Record.shape_line({"skipped": f"{name}: {error!r}"}))
            return out
        finally:
            _thread.is_inside_call = False

    # Dynamo would compile this frame, where an operator runs eagerly within `torch.compile`.
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))
    return kernel


def install() -> None:
    """Taps the operators that exist now, and have not been tapped yet."""
    for name in (*OPERATORS, ATTENTION, *_NOTED) if plan.record else ():
        space, short = name.split("::")
        packet = getattr(getattr(torch.ops, space), short, None)
        if packet is None or name in _libraries or plan.record is None:
            continue
        library = _libraries[name] = torch.library.Library(space, "IMPL")
        # Inductor's code calls the forms that are given their output.
        for overload in {"default", "out"} & set(packet.overloads()):
            operator = getattr(packet, overload)
            is_whole = name in (LINEAR, ATTENTION) and overload == "default"
            for key in (_KEY, *_AUTOGRAD_KEYS) if is_whole else (_KEY,):
                if not torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key):
                    kernel = _kernel_of(plan.record, operator, key)
                    library.impl(operator, kernel, key, with_keyset=True)
