"""Saves the memory that a call's tensors view, and lays it out again in a worker."""

import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import torch
from torch import Tensor

from tiletune.kernels.kernel import Unsupported
from tiletune.model import Json

# A kernel may be given a slice and reach beyond it. So a storage up to this size is saved whole,
_WHOLE_BYTES = 2**18
# and a larger one is rebuilt this far around its views, though without its data.
_MARGIN_BYTES = 2**20
# No right kernel writes into these bytes, which lie on both sides of every storage.
_GUARD_BYTES = 2**15
# An address keeps its remainder by this.
_ALIGNMENT = 512
# Of floats and bytes only this much is saved, and then repeated. Wider integers may be indices.
_SAMPLE_BYTES = 2**25
_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _view(memory: Any, dtype: torch.dtype, start: int, shape: Any, strides: Any) -> Tensor:
    empty = torch.empty(0, dtype=dtype, device=memory.device)
    return empty.set_(memory, start // dtype.itemsize, shape, strides)


def _start_of(tensor: Tensor) -> int:
    return int(tensor.storage_offset() * tensor.itemsize)


def _end_of(tensor: Tensor) -> int:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return int(_start_of(tensor) + (last + 1) * tensor.itemsize)


def _holds_addresses(tensor: Tensor) -> bool:
    if tensor.dtype not in (torch.int64, torch.uint64) or tensor.numel() > 2**16:
        return False
    values = tensor.view(torch.int64).cpu()
    values = values[values != 0]
    return bool(len(values) and ((values >= 2**36) & (values < 2**48) & (values % 4 == 0)).all())


def _piece(dtype: torch.dtype, start: int, shape: Any, strides: Any, may_sample: bool) -> Json:
    shape = [size if step else 1 for size, step in zip(shape, strides, strict=True)]
    kept = list(shape)
    while may_sample and math.prod(kept) * dtype.itemsize > _SAMPLE_BYTES:
        axis = next(axis for axis, size in enumerate(kept) if size > 1)
        kept[axis] = (kept[axis] + 1) // 2
    return {
        "word": dtype.itemsize,
        "start": start,
        "shape": shape,
        "strides": list(strides),
        "kept": kept,
    }


def _bytes_of(piece: Json, part: str = "kept") -> int:
    return int(math.prod(piece[part]) * piece["word"])


def _name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _plan(views: list[Tensor]) -> Json:
    """Places are in bytes from the start of the caller's storage."""
    storage, dtype = views[0].untyped_storage(), views[0].dtype
    is_uniform = all(view.dtype == dtype for view in views)
    may_sample = all(view.is_floating_point() or view.itemsize == 1 for view in views)
    start, end = min(map(_start_of, views)), max(map(_end_of, views))
    pieces: list[Json] = []
    for view in views:
        piece = _piece(view.dtype, _start_of(view), view.shape, view.stride(), may_sample)
        pieces += [piece] * (piece not in pieces)
    has_gaps = sum(_bytes_of(piece, "shape") for piece in pieces) < end - start
    if storage.nbytes() <= _WHOLE_BYTES:
        pieces = [_piece(torch.uint8, 0, [storage.nbytes()], [1], False)]
    elif not has_gaps:
        word = dtype if is_uniform else torch.uint8
        pieces = [_piece(word, start, [(end - start) // word.itemsize], [1], may_sample)]
    low = max(start - _MARGIN_BYTES, 0) // _ALIGNMENT * _ALIGNMENT
    return {
        "dtype": _name_of(dtype),
        "shift": _GUARD_BYTES + storage.data_ptr() % _ALIGNMENT // 8 * 8 - low,
        "bounds": [low, start, end, min(end + _MARGIN_BYTES, storage.nbytes())],
        "checks_gaps": has_gaps and is_uniform,
        "pieces": pieces,
    }


class Saver:
    def __init__(self) -> None:
        # The views of each storage.
        self._views: dict[tuple[object, int], list[Tensor]] = {}

    def describe(self, tensor: Tensor, keeps_data: bool) -> Json:
        """Unless `keeps_data`, a tensor of a storage that has not been met gets only its sizes."""
        layout = {
            "dtype": _name_of(tensor.dtype),
            "shape": list(tensor.shape),
            "strides": list(tensor.stride()),
        }
        if tensor.numel() == 0:
            return {**layout, "is_empty": True}
        address = tensor.device, tensor.untyped_storage().data_ptr()
        if not keeps_data and address not in self._views:
            return layout
        if not address[1] or tensor.itemsize not in _WORDS:
            raise Unsupported(f"a tensor of {tensor.dtype} on {tensor.device} cannot be saved")
        if _holds_addresses(tensor):
            raise Unsupported("a tensor holds addresses, which are not valid in another process")
        self._views.setdefault(address, []).append(tensor)
        return {**layout, "storage": list(self._views).index(address), "start": _start_of(tensor)}

    def finish(self) -> tuple[list[Json], int, Iterator[memoryview]]:
        """The storages' layouts, and the size and bytes of their data."""
        plans = [_plan(views) for views in self._views.values()]

        def data() -> Iterator[memoryview]:
            for views, plan in zip(self._views.values(), plans, strict=True):
                for piece in plan["pieces"]:
                    layout = piece["start"], piece["kept"], piece["strides"]
                    kept = _view(views[0].untyped_storage(), _WORDS[piece["word"]], *layout)
                    yield kept.cpu().contiguous().numpy().reshape(-1).view("uint8").data

        return plans, sum(_bytes_of(piece) for plan in plans for piece in plan["pieces"]), data()


def bytes_needed(plans: list[Json]) -> int:
    return sum(plan["bounds"][-1] - plan["bounds"][0] for plan in plans)


class Storage:
    """A storage in a worker, between guards."""

    def __init__(self, plan: Json, device: torch.device, file: BinaryIO) -> None:
        self._dtype, self._shift = getattr(torch, plan["dtype"]), plan["shift"]
        low, start, end, high = (place + self._shift for place in plan["bounds"])
        size = (high + _GUARD_BYTES) // 8 * 8
        self._memory = torch.empty(size, dtype=torch.uint8, device=device).untyped_storage()
        # What a kernel reads outside of its views is harmless as a number and as an index.
        self._flat(0, size).fill_(0.25 if self._dtype.is_floating_point else 1)
        for piece in plan["pieces"] if device.type != "meta" else ():
            self._fill(piece, file)
        self.around = {"before": self._flat(0, start), "after": self._flat(end, size)}
        if plan["checks_gaps"]:
            self.around["between the rows of"] = self._flat(start, end)
        self._guards = [self._flat(*part).view(torch.uint8) for part in ((0, low), (high, size))]
        self._intact = [guard.clone() for guard in self._guards]

    def _flat(self, start: int, end: int) -> Tensor:
        word = self._dtype.itemsize
        first = -(-start // word)
        return _view(self._memory, self._dtype, first * word, [max(end // word - first, 0)], [1])

    def _fill(self, piece: Json, file: BinaryIO) -> None:
        word, kept = _WORDS[piece["word"]], piece["kept"]
        data = bytearray(_bytes_of(piece))
        file.readinto(data)  # type: ignore[attr-defined]
        filled = list(kept)

        def part(sizes: list[int]) -> Tensor:
            return _view(self._memory, word, piece["start"] + self._shift, sizes, piece["strides"])

        part(filled).copy_(torch.frombuffer(data, dtype=word).reshape(kept))
        for axis, size in enumerate(piece["shape"]):
            while (done := filled[axis]) < size:
                filled[axis] = min(2 * done, size)
                more, whole = filled[axis] - done, part(filled)
                whole.narrow(axis, done, more).copy_(whole.narrow(axis, 0, more))

    def view(self, layout: Json) -> Tensor:
        dtype, start = getattr(torch, layout["dtype"]), layout["start"] + self._shift
        return _view(self._memory, dtype, start, layout["shape"], layout["strides"])

    def is_viewed_by(self, tensor: Tensor) -> bool:
        return bool(tensor.untyped_storage()._cdata == self._memory._cdata)

    def has_intact_guards(self) -> bool:
        return all(map(torch.equal, self._guards, self._intact))
