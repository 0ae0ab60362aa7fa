import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from tiletune import runtime
from tiletune.model import Problem

# The columns that a file has even if no row uses them.
_USUAL_COLUMNS = ("op", "m", "n", "k", "dtype", "trans_b", "bias")
_DEFAULTS = {"batch": 1, "b_format": "nd", "activation": "none"}
_MOST_NAMES = 3


def _cells(problem: Problem) -> dict[str, object]:
    cells: dict[str, object] = {"op": type(problem).__name__.lower()}
    for field, value in asdict(problem).items():
        if value is None or value == _DEFAULTS.get(field):
            continue
        if value is not False or field in _USUAL_COLUMNS:
            cells[field] = "x".join(map(str, value)) if field == "shape" else value
    return {name: int(cell) if isinstance(cell, bool) else cell for name, cell in cells.items()}


class Workload(Mapping[Problem, float]):
    """Problems, each with how often it ran. `Client.warmup` takes one as it is."""

    def __init__(self) -> None:
        self._counts: dict[Problem, float] = {}
        self._names: dict[Problem, dict[str, None]] = {}
        # What ran but is no problem, and how often.
        self.skipped: Counter[str] = Counter()

    def __getitem__(self, problem: Problem) -> float:
        return self._counts[problem]

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def add(self, problem: Problem, name: str = "", count: float = 1) -> None:
        self._counts[problem] = self._counts.get(problem, 0) + count
        self._names.setdefault(problem, {})[re.sub(r"(?<=\.)\d+(?=\.)", "*", name)] = None

    def name_of(self, problem: Problem) -> str:
        """The modules that ran a problem, with * for the number of a layer."""
        names = [name for name in self._names[problem] if name]
        return " ".join(names[:_MOST_NAMES] + ["..."] * (len(names) > _MOST_NAMES))

    def to_csv(self) -> str:
        """The native CSV, which every command of `tiletune` reads."""
        rows = []
        for problem, count in self.items():
            # A spreadsheet would run a name that starts like a formula.
            name = re.sub(r"^(?=[-+=@\t\r])", "'", self.name_of(problem))
            rows.append({**_cells(problem), "weight": f"{count:.10g}", "name": name})
        used = dict.fromkeys([*_USUAL_COLUMNS, *(column for row in rows for column in row)])
        columns = [*(name for name in used if name not in ("weight", "name")), "weight", "name"]
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        runtime.write_file(path, self.to_csv())

    def __str__(self) -> str:
        return self.to_csv()
