#!/usr/bin/env bash
# Times the tuned CPU kernels against oneDNN, MKL and OpenBLAS, or whole PyTorch models against their
# rivals. Run nothing else meanwhile.
#
#   deploy/bench.sh [WORKLOAD] [--json] [--plot FILE.svg]
#   deploy/bench.sh --seed N [--odd] [--shapes N] [--dtype LIST] [--b-format LIST] [--json]
#   deploy/bench.sh --models [NAME | odd-SEED]... [--dtype LIST] [--budget SECONDS] [--batch N] [--no-compile]
#   deploy/bench.sh --small-models [--freeze] [--busy]
caller=$PWD
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

top=$PWD
if [[ ${1:-} == --models || ${1:-} == --small-models ]]; then
  [[ $1 == --models ]] && script=main.py || script=small.py
  deploy/wheel.sh >&2
  install_torch >&2
  cd "$caller"
  exec "$top/.tools/torch/bin/python" "$top/tests/bench/models/$script" "${@:2}"
fi

install_packages >&2
install_tools bench >&2
build release kernel_bench >&2
[[ ${1:---} != --* || " $* " == *" --seed "* ]] || set -- "$top/tests/bench/kernels/matmul.csv" "$@"
cd "$caller"
"$top/build/bin/kernel_bench" "$@"
