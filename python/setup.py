"""Adds the API's descriptors to the package. Unlike generated code, they suit any Protobuf."""

import subprocess
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

PROTOS = Path(__file__).resolve().parents[1] / "proto"


class BuildWithDescriptors(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        out = Path(self.build_lib) / "tiletune" / "api.binpb"
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}", "--include_imports"]
        subprocess.run([*protoc, f"-o{out}", "tiletune/v1/service.proto"], check=True)


setup(cmdclass={"build_py": BuildWithDescriptors})
