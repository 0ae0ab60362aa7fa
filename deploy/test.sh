#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test, and then the kernels' under ASan and UBSan.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
build release
ctest --preset release
build asan kernels_test
ctest --preset asan --label-regex kernels_test --parallel "$(nproc)"
