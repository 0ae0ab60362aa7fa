#!/usr/bin/env bash
# The fault drill at full length; deploy/test.sh runs a short form. With --tsan, it runs the short
# form and the other tests of the daemon and the kernels under ThreadSanitizer. With --contention
# [SEED], it tunes beside spinning processes; run nothing else meanwhile.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
if [[ ${1:-} == --tsan ]]; then
  build tsan e2e_test kernels_test
  TSAN_OPTIONS="halt_on_error=1 suppressions=$PWD/tests/support/tsan.supp" \
    ctest --preset tsan --label-regex 'e2e_test|kernels_test'
elif [[ ${1:-} == --contention ]]; then
  build release contention_bench
  build/bin/contention_bench "${@:2}"
else
  build release e2e_test
  TILETUNE_FULL_DRILL=1 build/bin/e2e_test --gtest_filter='DrillTest.*'
fi
