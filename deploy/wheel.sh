#!/usr/bin/env bash
# Builds build/wheels/tiletune-*.whl, with the daemon, the command line, the workers and the
# run-time library in it. pip calls this script with --only-programs, also when it builds from a git
# URL.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
if [[ ${1:-} == --only-programs ]]; then
  build release tiletune tiletuned tiletune_runtime
  protoc --proto_path proto --include_imports --descriptor_set_out build/api.binpb \
    tiletune/v1/service.proto
  exit
fi

python3 -m venv build/venv
rm -rf build/wheels
build/venv/bin/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir build/wheels .
ls build/wheels/tiletune-*.whl
