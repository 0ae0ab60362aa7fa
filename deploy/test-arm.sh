#!/usr/bin/env bash
# Cross-compiles all of tiletune for aarch64, and runs its tests under qemu-user: the C++ tests, the
# end-to-end tests, and the Python tests on the wheel. Arguments go to ctest, and leave out the rest.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=deploy/manylinux/toolchain.sh
source deploy/manylinux/toolchain.sh

use_manylinux aarch64
# Debian has GoogleTest's source, which suits any processor.
unpack_debs googletest googletest
configure_manylinux .tools/googletest/usr/src/googletest "$out/googletest" \
  "-DCMAKE_INSTALL_PREFIX=$PWD/.tools/manylinux-aarch64"
cmake --build "$out/googletest" --target install >/dev/null
build_manylinux ON all

export QEMU_LD_PREFIX=$sysroot
emulate=$PWD/tests/hosts/emulate.sh
"$emulate" ctest --test-dir "$out" --output-on-failure --timeout 1200 --parallel "$(nproc)" "$@"
(($# == 0)) || exit 0
# This core has every extension that the kernels use.
QEMU_CPU=max "$emulate" "$out/bin/kernels_test" --gtest_brief=1 --gtest_filter='*Kernel*'

deploy/wheel.sh --arch aarch64
install_python 3.12
"$emulate" "$python/bin/python" -m venv "$out/venv"
"$emulate" "$out/venv/bin/pip" install --quiet --no-compile --force-reinstall "$(wheel aarch64)"
printf '%s\n' test_tuning_kernels test_sharing test_client test_workers test_worker_parts test_wheel |
  xargs --max-procs "$(nproc)" --max-args 1 "$emulate" env --chdir tests/python "$out/venv/bin/python" -m unittest
