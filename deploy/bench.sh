#!/usr/bin/env bash
# Times the tuned CPU kernels against oneDNN and OpenBLAS. Run nothing else meanwhile.
#
#   deploy/bench.sh [WORKLOAD] [--json] [--plot FILE.svg]
caller=$PWD
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages >&2
install_tools bench >&2
build release kernel_bench >&2
bench=$PWD/build/bin/kernel_bench
[[ ${1:---} != --* ]] || set -- "$PWD/tests/bench/kernels/matmul.csv" "$@"
cd "$caller"
"$bench" "$@"
