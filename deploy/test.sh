#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests: those of the readers and the kernels again
# under ASan and UBSan, and the Python tests on the plain client and on the wheel.
# TILETUNE_TEST_ALL=1 adds what takes longest: ASan on all else, a daemon under TSan, the rehearsal of
# the GPU check, and whole Triton libraries.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
build release

# Tests spend much of their time waiting, so the sanitizers' builds take what they leave of the cores.
build_sanitized() {
  renice 19 "$BASHPID" >/dev/null
  local simd=$PWD/build/kernels/cpu/libtiletune_cpu_simd.a
  if [[ -z ${TILETUNE_TEST_ALL:-} ]]; then
    TILETUNE_SIMD_LIBRARY=$simd build asan kernels_test ascend_test workload_test
    return
  fi
  build asan e2e_test kernels_test ascend_test unit_test workload_test
  # Only the daemon gets TSan. The SIMD kernels share nothing but their operands.
  TILETUNE_SIMD_LIBRARY=$simd build tsan tiletuned
}
# With job control the builds get a process group, which ends with this script.
set -m
build_sanitized >build/sanitized.log 2>&1 </dev/null &
builds=$!
set +m
trap 'kill -- "-$builds" 2>/dev/null || true' EXIT

ctest --preset release --parallel "$(nproc)"
tests/install/check.sh build

deploy/wheel.sh
pip=(build/venv/bin/pip install --quiet --disable-pip-version-check)
"${pip[@]}" --force-reinstall python/
python_tests "$PWD/build/venv" test_client.ClientTest
"${pip[@]}" --force-reinstall "$(wheel)"
python_tests "$PWD/build/venv" test_tuning_kernels test_sharing test_client.WheelClientTest test_workers \
  test_worker_parts test_wheel
install_torch
python_tests "$PWD/.tools/torch" test_triton test_one_answer test_twins test_accelerate test_run.TuningTest \
  test_triton_reference test_docs test_run_libraries test_deploying test_model_shapes test_run.MishapTest \
  test_run.ShapesTest test_record
.tools/torch/bin/python tests/npu_check/test_rehearsal.py &
rehearsal=$!
install_ascend
python_tests "$PWD/.tools/ascend" test_triton_ascend.LibraryTest test_triton_ascend.CompilerTest
wait "$rehearsal"

wait "$builds" || { cat build/sanitized.log; fail "a sanitizer's build failed"; }
if [[ -z ${TILETUNE_TEST_ALL:-} ]]; then
  ctest --preset asan --parallel "$(nproc)" --label-regex '^(kernels|ascend|workload)_test$'
  exit
fi
# The doctor's report multiplies large matrices on the double, which takes minutes under ASan.
ctest --preset asan --parallel "$(nproc)" --exclude-regex TheDoctorsReport
TILETUNE_TEST_DAEMON=$PWD/build-asan/bin/tiletuned python_tests "$PWD/build/venv" test_tuning_kernels.TuningTest

# These tests are the ones that keep most of the daemon's threads busy.
export TSAN_OPTIONS="halt_on_error=1 suppressions=$PWD/tests/support/tsan.supp"
export TILETUNE_TEST_DAEMON=$PWD/build-tsan/bin/tiletuned
ctest --preset release --tests-regex '^(Cover|Deployment|Drill|Service)Test' --parallel "$(nproc)"
python_tests "$PWD/build/venv" \
  test_tuning_kernels.TuningTest.test_variants_are_compiled_in_parallel_and_a_bad_one_costs_only_itself
