"""Builds the programs, and puts them into the wheel with every library but the C library."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

from elftools.elf.elffile import ELFFile
from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
BUILD = ROOT / "build"
PROGRAMS = ["tiletune", "tiletuned", "tiletune-worker", "tiletune-npu-survey"]
RUNTIME = "libtiletune_runtime.so.1"
# The parts of the C library, which must be the host's.
HOST_LIBRARIES = re.compile(r"(ld-linux|lib(c|m|dl|rt|pthread|resolv)\.so)")


def libraries_of(program: Path) -> dict[str, Path]:
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"(\S+) => (/.+) \(0x", listing)
    return {name: Path(path) for name, path in found if not HOST_LIBRARIES.match(name)}


def glibc_needed_by(file: Path) -> int:
    """The minor version of the oldest glibc 2 that has the file's symbols."""
    with file.open("rb") as stream:
        needs = ELFFile(stream).get_section_by_name(".gnu.version_r")
        names = [part.name for _, parts in needs.iter_versions() for part in parts] if needs else []
    minors = [int(match[1]) for name in names if (match := re.match(r"GLIBC_2\.(\d+)", name))]
    return max(minors, default=0)


class BuildWithPrograms(build_py):  # type: ignore[misc]
    glibc = 0

    def run(self) -> None:
        package = Path(self.build_lib) / "tiletune"
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        subprocess.run([ROOT / "deploy" / "wheel.sh", "--only-programs"], check=True)
        shutil.copy(BUILD / "api.binpb", package)
        sources = {f"bin/{name}": BUILD / "bin" / name for name in PROGRAMS}
        sources[f"lib/{RUNTIME}"] = BUILD / "lib" / RUNTIME
        for program in list(sources.values()):
            sources.update({f"lib/{name}": path for name, path in libraries_of(program).items()})
        for place, source in sources.items():
            copy = package / place
            copy.parent.mkdir(exist_ok=True)
            shutil.copy(source, copy)
            # An RPATH, unlike a RUNPATH, goes before whatever LD_LIBRARY_PATH offers.
            subprocess.run(
                ["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", copy], check=True
            )
            BuildWithPrograms.glibc = max(BuildWithPrograms.glibc, glibc_needed_by(source))


class WheelForAnyPython(bdist_wheel):  # type: ignore[misc]
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", f"manylinux_2_{BuildWithPrograms.glibc}_{platform.machine()}"


class PlatformDistribution(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


(BUILD / "wheel").mkdir(parents=True, exist_ok=True)
setup(
    cmdclass={"build_py": BuildWithPrograms, "bdist_wheel": WheelForAnyPython},
    distclass=PlatformDistribution,
    options={"build": {"build_base": "build/wheel"}, "egg_info": {"egg_base": "build/wheel"}},
)
