"""Copies programs into a package, with every library that they need but the C library.

The copies get private names, both as files and for each symbol, as if they were linked statically.
A process may have loaded another libstdc++, Protobuf or Abseil already, and a worker loads the
vendor's. With shared names, each side would bind to a mix of the two.
"""

import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from elftools.elf.elffile import ELFFile

# The parts of the C library, which must be the host's.
_HOST_LIBRARIES = re.compile(r"(ld-linux|lib(c|m|dl|rt|pthread|resolv|util)\.so)")
# Arm kernels may have pages of this size, and refuse a file whose segments are not aligned to them.
_LARGEST_PAGE = {"EM_AARCH64": 65536, "EM_X86_64": 4096}


def _output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def _needed_by(file: Path) -> list[str]:
    names = _output("patchelf", "--print-needed", file).split()
    return [name for name in names if not _HOST_LIBRARIES.match(name)]


def _glibc_needed_by(file: Path) -> int:
    """The minor version of the oldest glibc 2 that has the file's symbols."""
    with file.open("rb") as stream:
        needs = ELFFile(stream).get_section_by_name(".gnu.version_r")
        names = [part.name for _, parts in needs.iter_versions() for part in parts] if needs else []
    minors = [int(match[1]) for name in names if (match := re.match(r"GLIBC_2\.(\d+)", name))]
    return max(minors, default=0)


def _require_aligned(file: Path) -> None:
    with file.open("rb") as stream:
        elf = ELFFile(stream)
        page = _LARGEST_PAGE[elf["e_machine"]]
        for segment in elf.iter_segments("PT_LOAD"):
            if segment["p_align"] < page or (segment["p_vaddr"] - segment["p_offset"]) % page:
                raise RuntimeError(f"{file} would not load with pages of {page} bytes")


class Bundle:
    """`files` has the programs and libraries of a CMake build, by their places in the package."""

    def __init__(self, build: Path, files: dict[str, Path]) -> None:
        cache = (build / "CMakeCache.txt").read_text()
        tools = dict(re.findall(r"^CMAKE_(NM|STRIP):\w+=(.*)", cache, re.MULTILINE))
        self._nm, self._strip = tools["NM"], tools["STRIP"]
        self._files = files
        self._libraries: dict[str, Path] = {}
        for file in files.values():
            folders = _output("patchelf", "--print-rpath", file).strip().split(":")
            self._find_libraries(file, [Path(folder) for folder in folders if folder])

    def _find_libraries(self, file: Path, folders: list[Path]) -> None:
        """Reads the files themselves, since ldd cannot run those of another processor."""
        for name in _needed_by(file):
            if name not in self._libraries:
                found = [folder / name for folder in folders if (folder / name).exists()]
                path = found[0] if found else _output("c++", f"-print-file-name={name}").strip()
                self._libraries[name] = Path(path).resolve(strict=True)
                self._find_libraries(self._libraries[name], folders)

    def _symbols(self) -> set[str]:
        listing = _output(self._nm, "--dynamic", "--defined-only", *self._libraries.values())
        # Kind A is the names of symbol versions.
        return set(re.findall(r"^\w+ [^A] ([^@\s]+)", listing, re.MULTILINE))

    def glibc(self) -> int:
        return max(map(_glibc_needed_by, [*self._files.values(), *self._libraries.values()]))

    def write(self, package: Path) -> None:
        files = self._files | {f"lib/tiletune-{name}": at for name, at in self._libraries.items()}
        with tempfile.NamedTemporaryFile("w") as names, ThreadPoolExecutor(os.cpu_count()) as pool:
            names.writelines(f"{symbol} tt_{symbol}\n" for symbol in self._symbols())
            names.flush()
            list(pool.map(lambda to: self._copy(files[to], package / to, names.name), files))

    def _copy(self, source: Path, copy: Path, symbol_names: str) -> None:
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(source, copy)
        copy.chmod(0o755)
        _output(self._strip, copy)
        # conda writes its folder into libraries, and OpenSSL loads modules from there. On a user's
        # host a stranger might create that path, so it becomes one that only root can.
        if (source.parents[1] / "conda-meta").exists():
            folder = os.fsencode(source.parents[1])
            copy.write_bytes(copy.read_bytes().replace(folder, b"/usr".rjust(len(folder), b"/")))
        _output("patchelf", "--rename-dynamic-symbols", symbol_names, copy)
        # An RPATH, unlike a RUNPATH, goes before whatever LD_LIBRARY_PATH offers.
        edits = ["--force-rpath", "--set-rpath", "$ORIGIN/../lib"]
        for name in _needed_by(source):
            edits += ["--replace-needed", name, f"tiletune-{name}"]
        if copy.parent.name == "lib":
            edits += ["--set-soname", copy.name]
        _output("patchelf", *edits, copy)
        _require_aligned(copy)
