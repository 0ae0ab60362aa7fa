#!/usr/bin/env bash
# Checks the Python kernels on an NVIDIA GPU, unattended and in under ten minutes. It needs the
# wheel that deploy/wheel.sh builds, and a Python (or $PYTHON) with PyTorch and Triton. It installs
# nothing. With --rehearse it runs tiny problems under Triton's interpreter, and needs no GPU.
# --fetch only downloads flash-linear-attention beside the wheel, for a Python that lacks it.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

python=$(command -v "${PYTHON:-python3}")
if [[ ${1:-} == --fetch ]]; then
  exec "$python" -m pip download --quiet --no-deps --dest build/wheels fla-core==0.6.2 einops
fi
wheel=$(wheel)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
for file in "$wheel" build/wheels/{fla_core,einops}-*.whl; do
  [[ ! -f $file ]] || "$python" -m zipfile --extract "$file" "$folder/wheel"
done
chmod +x "$folder"/wheel/tiletune/bin/*

[[ ${1:-} != --rehearse ]] || export TRITON_INTERPRET=1
export PYTHONPATH=$folder/wheel${PYTHONPATH:+:$PYTHONPATH} TILETUNE_PYTHON=$python
timeout 590 "$python" -u deploy/gpu_check/check.py "$folder"
