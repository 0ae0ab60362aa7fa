#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test: the kernels' also under ASan and UBSan, and
# the Python package's as installed by pip.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
build release
ctest --preset release
tests/install/check.sh build
build asan kernels_test
ctest --preset asan --label-regex kernels_test --parallel "$(nproc)"

python3 -m venv build/venv
build/venv/bin/pip install --quiet --disable-pip-version-check client/python/
build/venv/bin/python -m unittest discover --start-directory tests/python
