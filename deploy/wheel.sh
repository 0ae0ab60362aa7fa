#!/usr/bin/env bash
# deploy/wheel.sh [--arch x86_64|aarch64] builds a wheel into build/wheels, with the daemon, the
# command line, the workers and the run-time library in it. With --arch the wheel runs on glibc 2.28
# and later, whichever processor builds it. Without, it is for hosts like this one.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=deploy/manylinux/toolchain.sh
source deploy/manylinux/toolchain.sh

# setup.py calls this, also when pip builds from a git URL.
if [[ ${1:-} == --only-programs ]]; then
  programs=(tiletune tiletuned tiletune_runtime)
  if [[ -n ${TILETUNE_ARCH:-} ]]; then
    use_manylinux "$TILETUNE_ARCH"
    build_manylinux OFF "${programs[@]}"
  else
    install_packages
    build release "${programs[@]}"
  fi
  protoc --proto_path proto --include_imports --descriptor_set_out build/api.binpb \
    tiletune/v1/service.proto
  exit
fi

if [[ $# == 2 && $1 == --arch ]]; then
  use_manylinux "$2"
elif (($# == 0)); then
  install_packages
else
  fail "usage: deploy/wheel.sh [--arch x86_64|aarch64]"
fi
arch=${TILETUNE_ARCH:-$(uname -m)}
python3 -m venv build/venv
rm -f build/wheels/tiletune-*_"$arch".whl
build/venv/bin/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir build/wheels .
wheel=$(wheel "$arch")
[[ -z ${TILETUNE_ARCH:-} || $wheel == *-manylinux_2_28_* ]] || fail "$wheel needs a later glibc than 2.28"
echo "${wheel#"$PWD/"}"
