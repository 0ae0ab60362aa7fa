"""Problems and answers. The fields are those of tiletune/v1, whose protos document them."""

import base64
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Json = dict[str, Any]
PathLike = str | os.PathLike[str]
Dtype = Literal["f32", "f16", "bf16", "i8", "i32"]
Activation = Literal["none", "relu", "leaky_relu", "gelu", "gelu_tanh", "silu"]

_ENUM_PREFIXES = {
    "dtype": "DTYPE",
    "out_dtype": "DTYPE",
    "bias_dtype": "DTYPE",
    "activation": "ACTIVATION",
    "b_format": "WEIGHT_FORMAT",
    "scales": "SCALES",
}


# gRPC's status codes, by their numbers.
STATUS_NAMES = (
    *("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND"),
    *("ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION"),
    *("ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS"),
    "UNAUTHENTICATED",
)


class TiletuneError(Exception):
    """A failed call. `code` is the name of a gRPC status, such as "INVALID_ARGUMENT"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class _Fields:
    def __getitem__(self, name: str) -> Any:
        """A problem's field, by name."""
        try:
            return getattr(self, name)
        except AttributeError:
            raise KeyError(name) from None


@dataclass(frozen=True)
class Matmul(_Fields):
    m: int
    n: int
    k: int
    dtype: Dtype = "f32"
    out_dtype: Dtype | None = None
    trans_a: bool = False
    trans_b: bool = False
    bias: bool = False
    bias_dtype: Dtype | None = None
    activation: Activation = "none"
    batch: int = 1
    shared_b: bool = False
    lda: int | None = None
    ldb: int | None = None
    ldc: int | None = None
    b_format: Literal["nd", "nz", "packed"] = "nd"
    scales: Literal["channel", "channel,token"] | None = None


@dataclass(frozen=True)
class Softmax(_Fields):
    shape: Sequence[int]
    axis: int = -1
    dtype: Dtype = "f32"
    out_dtype: Dtype | None = None

    def __post_init__(self) -> None:
        # A list would make the problem unhashable, and unequal to one with the same tuple.
        object.__setattr__(self, "shape", tuple(self.shape))


@dataclass(frozen=True)
class Custom(_Fields):
    """A problem that only a user's kernel defines. Each size is also an attribute."""

    sizes: Mapping[str, int]
    traits: str = ""

    def __post_init__(self) -> None:
        sizes = {name: operator.index(self.sizes[name]) for name in sorted(self.sizes)}
        object.__setattr__(self, "sizes", sizes)

    def __hash__(self) -> int:
        return hash((*self.sizes.items(), self.traits))

    def __getattr__(self, name: str) -> int:
        if name not in vars(self).get("sizes", ()):
            raise AttributeError(f"the problem has no size {name}")
        return self.sizes[name]


Problem = Matmul | Softmax | Custom


def problem_from_json(problem: Json) -> Problem:
    """The problem of an answer or a key, which the daemon has made canonical."""
    ((op, given),) = problem.items()
    if op == "custom":
        sizes = {size["name"]: int(size["value"]) for size in given.get("sizes", [])}
        return Custom(sizes, given.get("traits", ""))
    fields = dict(given)
    for name in fields.keys() & _ENUM_PREFIXES.keys():
        word = fields.pop(name).removeprefix(_ENUM_PREFIXES[name] + "_").lower()
        if word != "unspecified":
            fields[name] = word.replace("_", ",") if name == "scales" else word
    # Protobuf's JSON may give a number as text.
    for name in fields.keys() & {"m", "n", "k", "batch", "lda", "ldb", "ldc", "axis"}:
        fields[name] = int(fields[name])
    if op == "softmax":
        fields["shape"] = [int(size) for size in fields["shape"]]
        return Softmax(**fields)
    if fields.get("bias"):
        fields.setdefault("bias_dtype", "i32" if fields["dtype"] == "i8" else fields["out_dtype"])
    return Matmul(**fields)


def problem_json(problem: Problem) -> Json:
    if isinstance(problem, Custom):
        sizes = [{"name": name, "value": value} for name, value in problem.sizes.items()]
        return {"custom": {"sizes": sizes, "traits": problem.traits}}
    fields = {name: value for name, value in vars(problem).items() if value is not None}
    for name in fields.keys() & _ENUM_PREFIXES.keys():
        fields[name] = f"{_ENUM_PREFIXES[name]}_{fields[name]}".upper().replace(",", "_")
    if isinstance(problem, Softmax):
        return {"softmax": {**fields, "shape": list(problem.shape)}}
    return {"matmul": fields}


@dataclass(frozen=True)
class Context:
    """All of a query but its problem. `constraints` are in their JSON form."""

    target: str = ""
    kernel: str = ""
    kernel_version: str = ""
    constraints: Json | None = None
    warm: bool = False

    def __hash__(self) -> int:
        return hash((self.target, self.kernel, self.kernel_version))

    def query(self, problem: Problem) -> Json:
        return {
            "problem": problem_json(problem),
            "target": self.target,
            "kernel": self.kernel,
            "kernel_version": self.kernel_version,
            "constraints": self.constraints or {},
            "cache_mode": "CACHE_MODE_WARM" if self.warm else "CACHE_MODE_COLD",
        }


@dataclass(frozen=True)
class Answer:
    """A legal tiling. `raw` is the whole answer, as `tiletune --json` prints it."""

    raw: Json

    @property
    def source(self) -> str:
        """One of "measured", "covered", "borrowed" and "default"."""
        return str(self.raw["source"]).removeprefix("SOURCE_").lower()

    @property
    def is_stored(self) -> bool:
        """Whether the answer is measured or covered."""
        return self.source in ("measured", "covered")

    @property
    def provisional(self) -> bool:
        """Whether other work disturbed the measurement. The next warmup measures it again."""
        return bool(self.raw.get("search", {}).get("device_busy"))

    @property
    def tiling(self) -> Json:
        (fields,) = self.raw["tiling"].values()
        # Some releases of Protobuf give a knob's integer as a float.
        return {name: int(v) if isinstance(v, float) else v for name, v in fields.items()}

    @property
    def time_us(self) -> float | None:
        return self.raw.get("time_us")

    @property
    def default_time_us(self) -> float | None:
        return self.raw.get("default_time_us")

    @property
    def cube_tiling(self) -> bytes | None:
        """The 200 bytes of an Ascend matmul's TCubeTiling."""
        encoded = self.raw.get("ascend", {}).get("cube_tiling_bytes")
        return None if encoded is None else base64.b64decode(encoded)
