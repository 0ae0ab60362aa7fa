"""The little that a worker needs of NumPy or PyTorch, where the two differ."""

import contextlib
import importlib
from collections.abc import Sequence
from typing import Any

from tiletune.devices import kind_of
from tiletune.kernels.calls import DTYPES

_TYPE_NAMES: dict[str, str] = {short: name for name, short in DTYPES.items()}


class Arrays:
    """NumPy's arrays. `module` has the functions that both libraries spell alike."""

    def __init__(self, library: str = "numpy") -> None:
        self.module = importlib.import_module(library)

    def scope(self) -> contextlib.AbstractContextManager[object]:
        """Makes new arrays on the device."""
        return contextlib.nullcontext()

    def seed(self, seed: int) -> None:
        self.module.random.seed(seed)

    def dtype(self, name: str) -> Any:
        return getattr(self.module, _TYPE_NAMES.get(name, name))

    def uniform(self, shape: Sequence[int]) -> Any:
        """Random f32 values from -1 to 1."""
        return self.module.random.uniform(-1, 1, shape).astype("float32")

    def is_array(self, value: object) -> bool:
        return isinstance(value, self.module.ndarray)

    def is_float(self, array: Any) -> bool:
        return bool(array.dtype.kind in "fc")

    def cast(self, array: Any, dtype: str) -> Any:
        return array.astype(self.dtype(dtype))

    def exact(self, array: Any) -> Any:
        """An array in double precision, wherever that can be computed."""
        return self.cast(array, "float64")

    def to_device(self, value: Any) -> Any:
        return self.module.asarray(value)

    def memory_of(self, array: Any) -> Any:
        """The bytes of the whole allocation that an array is a view of."""
        while self.is_array(array.base):
            array = array.base
        return array.ravel(order="K").view("uint8")

    def address_of(self, array: Any) -> int:
        return int(array.ctypes.data)

    def clone(self, array: Any) -> Any:
        """A copy with the same strides, in an allocation of its own."""
        memory = self.memory_of(array)
        offset = self.address_of(array) - self.address_of(memory)
        return self.module.ndarray(array.shape, array.dtype, memory.copy(), offset, array.strides)

    def equal(self, first: Any, second: Any) -> bool:
        return bool(self.module.array_equal(first, second))


class TorchArrays(Arrays):
    def __init__(self, device: str) -> None:
        super().__init__("torch")
        self.device = self.module.device(device)

    def scope(self) -> contextlib.AbstractContextManager[object]:
        scope: contextlib.AbstractContextManager[object] = self.device
        return scope

    def seed(self, seed: int) -> None:
        self.module.manual_seed(seed)

    def uniform(self, shape: Sequence[int]) -> Any:
        return self.module.rand(shape, device=self.device) * 2 - 1

    def is_array(self, value: object) -> bool:
        return isinstance(value, self.module.Tensor)

    def is_float(self, array: Any) -> bool:
        return bool(array.is_floating_point() or array.is_complex())

    def cast(self, array: Any, dtype: str) -> Any:
        return array.to(self.dtype(dtype))

    def exact(self, array: Any) -> Any:
        return (array if kind_of(self.device.type).has_doubles else array.cpu()).double()

    def to_device(self, value: Any) -> Any:
        return self.module.as_tensor(value).to(self.device)

    def memory_of(self, array: Any) -> Any:
        memory = self.module.empty(0, dtype=self.module.uint8, device=array.device)
        return memory.set_(array.untyped_storage())

    def address_of(self, array: Any) -> int:
        return int(array.data_ptr())

    def clone(self, array: Any) -> Any:
        storage = array.untyped_storage().clone()
        return array.new_empty(0).set_(storage, array.storage_offset(), array.shape, array.stride())

    def equal(self, first: Any, second: Any) -> bool:
        return bool(self.module.equal(first, second))
