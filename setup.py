"""Builds the programs, and puts them into the wheel. deploy/wheel.sh sets TILETUNE_ARCH."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "deploy" / "manylinux"))
from bundling import Bundle  # noqa: E402

ARCH = os.environ.get("TILETUNE_ARCH")
BUILD = ROOT / (f"build-{ARCH}" if ARCH else "build")
PROGRAMS = ["tiletune", "tiletuned", "tiletune-worker", "tiletune-npu-survey"]
PLACES = [*(f"bin/{name}" for name in PROGRAMS), "lib/libtiletune_runtime.so.1"]


class BuildWithPrograms(build_py):  # type: ignore[misc]
    # No wheel claims an older glibc than the one that it is tested on.
    glibc = 28

    def run(self) -> None:
        package = Path(self.build_lib) / "tiletune"
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        # Python runs this at its start, which is how `tiletune run` reaches every process.
        shutil.copy(ROOT / "python" / "src" / "tiletune_run.pth", self.build_lib)
        subprocess.run([ROOT / "deploy" / "wheel.sh", "--only-programs"], check=True)
        shutil.copy(ROOT / "build" / "api.binpb", package)
        bundle = Bundle(BUILD, {place: BUILD / place for place in PLACES})
        bundle.write(package)
        BuildWithPrograms.glibc = max(self.glibc, bundle.glibc())


class WheelForAnyPython(bdist_wheel):  # type: ignore[misc]
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", f"manylinux_2_{BuildWithPrograms.glibc}_{ARCH or platform.machine()}"


class PlatformDistribution(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


(ROOT / "build" / "wheel").mkdir(parents=True, exist_ok=True)
setup(
    cmdclass={"build_py": BuildWithPrograms, "bdist_wheel": WheelForAnyPython},
    distclass=PlatformDistribution,
    options={"build": {"build_base": "build/wheel"}, "egg_info": {"egg_base": "build/wheel"}},
)
