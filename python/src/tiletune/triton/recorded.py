"""The calls of records, as kernels for the daemon. Neither Triton nor PyTorch is needed here."""

import contextlib
import functools
import json
import os
from pathlib import Path

from tiletune.devices import KINDS, Device
from tiletune.kernels.kernel import Kernel, Knobs, Unsupported, Value, checked_knobs
from tiletune.model import Json, Problem, problem_from_json
from tiletune.run.record import SAVED, UNSAVED, read_line, reading
from tiletune.triton.points import PLACE, UNSET

# What `--widen` and `--knobs` ask for, as JSON. client/cli/invocation.cc sets it.
_SEARCH_VARIABLE = "TILETUNE_SEARCH"


def _widened(values: list[Value]) -> list[Value]:
    sizes = [value for value in values if type(value) is int and value > 0]
    return [*values, *(size // 2 for size in sizes if size > 1), *(2 * size for size in sizes)]


class RecordedKernel(Kernel):
    """One call, under the author's key or under its exact one."""

    def __init__(self, path: Path, is_exact: bool, search: Json) -> None:
        self.path = path
        # The tensors that a vote has found to be inputs, which need no probing again.
        self.inputs: set[str] = set()
        with reading(path) as file:
            header, choices = read_line(file), read_line(file)
            if "unsaved" in choices:
                raise Unsupported(f"its call was not recorded: {choices['unsaved']}")
            self._query, self._device = header["exact" if is_exact else "listed"], header["device"]
            self.title: str = header["kernel"]
            self.points: list[Knobs] = choices["points"]
            self.constants: Knobs = choices["constants"]
            self.arg_names: list[str] = choices["arg_names"]
            self._ruled_out: list[Knobs] = choices["ruled_out"]
            values = {name: [point[name] for point in self.points] for name in self.points[0]}
            # The caller's constants that `--knobs` names.
            self.freed: list[str] = []
            if is_exact:
                self._extend(values, search)
            super().__init__(self._query["kernel"], checked_knobs(values), uses_torch=True)
        first = {name: own[0] for name, own in self.knobs.items()}
        self.listed = [{**first, **point} for point in self.points]
        self._ruled_out = [{**first, **point} for point in self._ruled_out]
        self.goes_beyond_list = is_exact
        self.has_rules = True
        self.borrows = choices["borrows"] and not is_exact

    def _extend(self, values: dict[str, list[Value]], search: Json) -> None:
        options = self.device_kind.compiler_options
        if search.get("widen"):
            for name in values.keys() & set(self.arg_names):
                values[name] = _widened(values[name])
            for name, (usual, *others) in options.items():
                if name not in self.arg_names:
                    own = values.setdefault(name, [self.constants.get(name, UNSET)])
                    own += others if UNSET in own else [usual, *others]
        for name, more in search.get("knobs", {}).get(self.title, {}).items():
            if name not in {**values, **self.constants, **options} or name == PLACE:
                known = ", ".join({**values, **self.constants, **options})
                raise Unsupported(f"--knobs names {name}, but its constants are {known}")
            if name not in values and name in self.arg_names:
                self.freed.append(name)
            own = values.setdefault(name, [self.constants.get(name, UNSET)])
            own += [int(value) if isinstance(value, float) else value for value in more]

    @property
    def version(self) -> str:
        return str(self._query["kernel_version"])

    @property
    def device(self) -> str:
        return str(self._device)

    @property
    def uses_triton(self) -> bool:
        return True

    def default(self, problem: Problem) -> Knobs:
        return self.listed[0]

    def allows(self, problem: Problem, knobs: Knobs) -> bool:
        if not self.goes_beyond_list:
            return knobs in self.listed
        # A config that the author's pruning has refused stays refused under other options.
        return knobs in self.listed or not any(
            all(knobs[name] == value for name, value in point.items() if name in self.points[0])
            for point in self._ruled_out
        )


class Records:
    """Folders, to which calls may still be added."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self._search: Json = json.loads(os.environ.get(_SEARCH_VARIABLE) or "{}")
        self._read: set[Path] = set()
        self._paths: dict[tuple[str, str, Problem], tuple[Path, bool]] = {}
        self.device = Device.name
        self._kernel_of = functools.lru_cache(maxsize=16)(
            lambda path, is_exact, changed: RecordedKernel(path, is_exact, self._search)
        )
        self._scan()

    def _scan(self) -> None:
        # A call that was saved replaces an earlier failure to save it.
        for suffix in (UNSAVED, SAVED):
            for folder in self._folders:
                for path in sorted(set(folder.glob(f"*{suffix}")) - self._read):
                    self._read.add(path)
                    # The command line names the files that are damaged.
                    with contextlib.suppress(Unsupported), reading(path) as file:
                        self._add(path, read_line(file))

    def _add(self, path: Path, header: Json) -> None:
        self.device = KINDS[header["device"]].name
        goes_beyond = self._search.get("widen") or header["kernel"] in self._search.get("knobs", {})
        for part in header.keys() & ({"listed", "exact"} if goes_beyond else {"listed"}):
            query = header[part]
            key = query["kernel"], query["kernel_version"], problem_from_json(query["problem"])
            self._paths[key] = path, part == "exact"

    def find(self, name: str, version: str, problem: Problem) -> Kernel | None:
        key = name, version, problem
        if version and key not in self._paths:
            self._scan()
        if key not in self._paths:
            return None
        path, is_exact = self._paths[key]
        try:
            return self._kernel_of(path, is_exact, path.stat().st_mtime_ns)
        except FileNotFoundError:
            return None
