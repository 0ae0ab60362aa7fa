#!/usr/bin/env bash
# Checks tiletune on an Ascend NPU, unattended and in under 15 minutes, and writes one report that
# names no host or user. It needs the wheel that deploy/wheel.sh builds, or $TILETUNE_WHEEL, and
# installs nothing. Its Triton step needs torch_npu, Triton-Ascend, h2 and protobuf in Python (or
# $PYTHON). --help lists its flags.
started_in=$PWD
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

check=$PWD/deploy/npu_check/check.py
wheel=${TILETUNE_WHEEL:-$(wheel "$(uname -m)")}
cd "$started_in"
python=$(command -v "${PYTHON:-python3}") || fail "there is no ${PYTHON:-python3}"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
"$python" -m zipfile --extract "$wheel" "$folder/wheel"
chmod +x "$folder"/wheel/tiletune/bin/*
"$python" -B -u "$check" "$folder" "$@"
