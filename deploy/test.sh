#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test: all of them again under ASan and UBSan, a
# short set against a daemon under TSan, and the Python package's as installed by pip.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
build release
ctest --preset release
tests/install/check.sh build
build asan e2e_test kernels_test unit_test
ctest --preset asan --parallel "$(nproc)"

# Only the daemon is built with TSan. These tests are the ones that keep most of its threads busy.
build tsan tiletuned
TILETUNE_TEST_DAEMON=$PWD/build-tsan/bin/tiletuned \
  TSAN_OPTIONS="halt_on_error=1 suppressions=$PWD/tests/support/tsan.supp" \
  ctest --preset release --tests-regex '^(Deployment|Drill|Service)Test' --parallel "$(nproc)"

python3 -m venv build/venv
build/venv/bin/pip install --quiet --disable-pip-version-check client/python/
build/venv/bin/python -m unittest discover --start-directory tests/python
