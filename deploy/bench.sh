#!/usr/bin/env bash
# Times a tuned f32 matmul against OpenBLAS: deploy/bench.sh [M N K]. Run nothing else meanwhile.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
install_tools bench
build release matmul_bench
# These would hold OpenBLAS to an older processor's kernels.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
build/bin/matmul_bench "$PWD/.tools/bench/lib/libopenblas.so.0" "$@"
