"""Imports the users' files and modules, opens their records, and finds their kernels."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path

from tiletune.devices import Interpreter
from tiletune.kernels.declared import declared
from tiletune.kernels.kernel import Kernel, Unsupported
from tiletune.model import Json, problem_from_json
from tiletune.run.record import is_record
from tiletune.triton.recorded import Records


def _import(source: str) -> None:
    if not source.endswith(".py") and "/" not in source:
        importlib.import_module(source)
        return
    file = Path(source).resolve()
    if not file.is_file():
        raise Unsupported(f"{source} is neither a file nor a record")
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") == str(file):
            return
    # The file may import its neighbours, as it could if it were run.
    sys.path.insert(0, str(file.parent))
    name = file.stem if file.stem not in sys.modules else f"{file.stem}_{len(sys.modules)}"
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.machinery.ModuleSpec(name, loader, origin=str(file))
    spec.has_location = True
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Python's cache of bytecode would miss an edit that keeps the file's size and second.
    exec(loader.source_to_code(file.read_bytes(), str(file)), vars(module))


class Loaded:
    def __init__(self, sources: list[str]) -> None:
        folders = [Path(source) for source in sources if is_record(source)]
        self.records = Records(folders) if folders else None
        # The program may have turned the interpreter on by itself.
        if self.records and self.records.device == Interpreter.name:
            os.environ["TRITON_INTERPRET"] = "1"
        for source in sources:
            if not is_record(source):
                _import(source)
        self.kernels: dict[str, Kernel] = {}
        for found in declared:
            if self.kernels.setdefault(found.name, found) is not found:
                raise Unsupported(f"two kernels are called {found.name}; rename one")
        if not self.kernels and not self.records:
            raise Unsupported(
                f"{', '.join(sources)} declares no tunable kernel when it is imported; "
                "an autotuned one is tuned by `tiletune run`"
            )

    def find(self, key: Json) -> Kernel | None:
        if key["kernel"] in self.kernels or self.records is None:
            return self.kernels.get(key["kernel"])
        problem = problem_from_json(key["problem"])
        return self.records.find(key["kernel"], key.get("kernel_version", ""), problem)
