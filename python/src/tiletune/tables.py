"""Layers, and the tables that cover them. tiletune/v1/record.proto says what a table holds."""

from dataclasses import replace

from tiletune.model import Custom, Json, Matmul, Problem, Softmax

_SOFTMAX_SIZES = ("rows", "length")


def size_of(problem: Problem, name: str) -> int | None:
    """A canonical problem's size of this name, if it has one."""
    if isinstance(problem, Softmax):
        return dict(zip(_SOFTMAX_SIZES, problem.shape, strict=False)).get(name)
    sizes = problem.sizes if isinstance(problem, Custom) else {s: problem[s] for s in "mnk"}
    return sizes.get(name)


def layer_of(problem: Problem, name: str) -> Problem:
    """The problem with this size set to 0, which all problems of its layer share."""
    if isinstance(problem, Matmul):
        m, n, k = (0 if size == name else problem[size] for size in "mnk")
        return replace(problem, m=m, n=n, k=k)
    if isinstance(problem, Custom):
        return Custom({**problem.sizes, name: 0}, problem.traits)
    place = _SOFTMAX_SIZES.index(name)
    return replace(problem, shape=[0 if i == place else s for i, s in enumerate(problem.shape)])


def row_for(table: Json, holder: Problem, problem: Problem) -> Json | None:
    """The row that covers a problem. `holder` is the problem that the table came with."""
    name = table["size"]
    size = size_of(problem, name)
    if size is None or layer_of(problem, name) != layer_of(holder, name):
        return None
    rows = (row for row in table["rows"] if int(row["least"]) <= size <= int(row["greatest"]))
    return next(rows, None)
