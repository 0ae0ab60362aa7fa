#!/usr/bin/env bash
# Runs every linter. With --fix it formats the sources first.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
install_tools lint
# The kernel benchmark includes its rivals' headers.
install_tools bench
tools=$PWD/.tools/lint/bin

files() {
  git ls-files --cached --others --exclude-standard -- "$@"
}
# The formatter would replace a symbolic link by a copy.
mapfile -t cpp < <(files '*.cc' '*.c' '*.h' '*.asc' | xargs -I{} find {} -type f)
mapfile -t scripts < <(files '*.sh' .ci/run 'deploy/debian/*')

if [[ ${1:-} == --fix ]]; then
  "$tools/clang-format" -i "${cpp[@]}"
  "$tools/buf" format --write proto
  "$tools/ruff" format --quiet
fi
"$tools/clang-format" --dry-run --Werror "${cpp[@]}"
"$tools/buf" format --diff --exit-code proto
"$tools/buf" lint proto
"$tools/buf" breaking proto --against tests/fixtures/api-1.binpb
"$tools/shellcheck" --external-sources "${scripts[@]}"
"$tools/ruff" format --check --quiet
"$tools/ruff" check --quiet
(cd python && "$tools/mypy" --no-error-summary src setup.py)
# Triton's kernels cannot have Python's types, so outside the package a function may go without any.
loosely() {
  MYPYPATH=python/src:deploy/manylinux "$tools/mypy" --no-error-summary --config-file python/pyproject.toml \
    --allow-untyped-defs --allow-incomplete-defs --allow-untyped-calls --allow-untyped-decorators "$@"
}
loosely setup.py examples/python deploy/gpu_check
loosely deploy/npu_check
tests/kernels/ascend/check_aicore.sh "$tools/clang++-22"

build lint
# Each library is checked as the one file that it is compiled as, under the settings of its folder.
tidy() {
  local folder
  folder=$(dirname "$(grep -m 1 -oP '^#include "\K/.*\.cc(?=")' "$1" || echo "$1")")
  [[ -f $folder/.clang-tidy ]] || folder=$(dirname "$folder")
  [[ -f $folder/.clang-tidy ]] || folder=$PWD
  "$tools/clang-tidy" -p build-lint --quiet --extra-arg=-O2 "--config-file=$folder/.clang-tidy" "$1"
}
export -f tidy
export tools
jq --raw-output '.[].file' build-lint/compile_commands.json | grep -v -e /generated/ -e precompiled |
  xargs --max-procs "$(nproc)" --max-args 1 bash -c 'tidy "$@"' tidy
echo "Lint is clean."
