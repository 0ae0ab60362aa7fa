#!/usr/bin/env bash
# Checks the Python kernels on an NVIDIA GPU, unattended and in under eight minutes. It needs the
# wheel that deploy/wheel.sh builds, and a Python (or $PYTHON) with PyTorch and Triton. It installs
# nothing. With --rehearse it runs tiny problems under Triton's interpreter, and needs no GPU.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

python=$(command -v "${PYTHON:-python3}")
wheel=$(wheel)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
"$python" -m zipfile --extract "$wheel" "$folder/wheel"
chmod +x "$folder"/wheel/tiletune/bin/*

[[ ${1:-} != --rehearse ]] || export TRITON_INTERPRET=1
export PYTHONPATH=$folder/wheel${PYTHONPATH:+:$PYTHONPATH} TILETUNE_PYTHON=$python
timeout 475 "$python" -u deploy/gpu_check/check.py "$folder"
