#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test: nearly all again under ASan and UBSan, a
# short set against a daemon under TSan, and the Python tests on the plain client and on the wheel.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
build release
ctest --preset release --parallel "$(nproc)"
tests/install/check.sh build
build asan e2e_test kernels_test unit_test
# The doctor's report multiplies large matrices on the double, which takes minutes under ASan.
ctest --preset asan --parallel "$(nproc)" --exclude-regex TheDoctorsReport

# Only the daemon is built with TSan. These tests are the ones that keep most of its threads busy.
build tsan tiletuned
export TSAN_OPTIONS="halt_on_error=1 suppressions=$PWD/tests/support/tsan.supp"
TILETUNE_TEST_DAEMON=$PWD/build-tsan/bin/tiletuned \
  ctest --preset release --tests-regex '^(Cover|Deployment|Drill|Service)Test' --parallel "$(nproc)"

deploy/wheel.sh
python_tests() {
  (cd tests/python && "$1/bin/python" -m unittest "${@:2}")
}
pip=(build/venv/bin/pip install --quiet --disable-pip-version-check)
"${pip[@]}" --force-reinstall python/
python_tests "$PWD/build/venv" test_client
"${pip[@]}" --force-reinstall build/wheels/tiletune-*.whl
python_tests "$PWD/build/venv" test_tuning_kernels test_worker_parts
TILETUNE_TEST_DAEMON=$PWD/build-asan/bin/tiletuned \
  python_tests "$PWD/build/venv" test_tuning_kernels.TuningTest
TILETUNE_TEST_DAEMON=$PWD/build-tsan/bin/tiletuned \
  python_tests "$PWD/build/venv" test_tuning_kernels -k compiled_in_parallel

install_torch
python_tests "$PWD/.tools/torch" test_triton test_accelerate test_model_shapes
