"""Problems and answers. The fields are those of tiletune/v1, whose protos document them."""

import base64
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

Json = dict[str, Any]
Dtype = Literal["f32", "f16", "bf16", "i8", "i32"]

_ENUM_PREFIXES = {
    "dtype": "DTYPE",
    "out_dtype": "DTYPE",
    "bias_dtype": "DTYPE",
    "activation": "ACTIVATION",
    "b_format": "WEIGHT_FORMAT",
    "scales": "SCALES",
}


class TiletuneError(Exception):
    """A failed call. `code` is the name of a gRPC status, such as "INVALID_ARGUMENT"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


@dataclass(frozen=True)
class Matmul:
    m: int
    n: int
    k: int
    dtype: Dtype = "f32"
    out_dtype: Dtype | None = None
    trans_a: bool = False
    trans_b: bool = False
    bias: bool = False
    bias_dtype: Dtype | None = None
    activation: Literal["none", "relu", "leaky_relu"] = "none"
    batch: int = 1
    shared_b: bool = False
    lda: int | None = None
    ldb: int | None = None
    ldc: int | None = None
    b_format: Literal["nd", "nz"] = "nd"
    scales: Literal["channel", "channel,token"] | None = None


@dataclass(frozen=True)
class Softmax:
    shape: Sequence[int]
    axis: int = -1
    dtype: Dtype = "f32"
    out_dtype: Dtype | None = None

    def __post_init__(self) -> None:
        # A list would make the problem unhashable, and unequal to one with the same tuple.
        object.__setattr__(self, "shape", tuple(self.shape))


Problem = Matmul | Softmax


def problem_json(problem: Problem) -> Json:
    fields = {name: value for name, value in asdict(problem).items() if value is not None}
    for name in fields.keys() & _ENUM_PREFIXES.keys():
        fields[name] = f"{_ENUM_PREFIXES[name]}_{fields[name]}".upper().replace(",", "_")
    if isinstance(problem, Softmax):
        return {"softmax": {**fields, "shape": list(problem.shape)}}
    return {"matmul": fields}


@dataclass(frozen=True)
class Answer:
    """A legal tiling. `raw` is the whole answer, as `tiletune --json` prints it."""

    raw: Json

    @property
    def source(self) -> str:
        """One of "measured", "borrowed" and "default"."""
        return str(self.raw["source"]).removeprefix("SOURCE_").lower()

    @property
    def provisional(self) -> bool:
        """Whether other work disturbed the measurement. The next warmup measures it again."""
        return bool(self.raw.get("search", {}).get("device_busy"))

    @property
    def tiling(self) -> Json:
        (fields,) = self.raw["tiling"].values()
        return dict(fields)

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
