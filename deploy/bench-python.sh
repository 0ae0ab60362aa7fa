#!/usr/bin/env bash
# Benchmarks Python kernels: what a plain call and `run` add, and the search against Optuna and random search.
# The argument is the number of seeds.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

deploy/wheel.sh
install_torch
.tools/torch/bin/pip install --quiet --disable-pip-version-check --root-user-action ignore optuna
.tools/torch/bin/python tests/bench/user/calls.py
.tools/torch/bin/python tests/bench/user/run.py
.tools/torch/bin/python tests/bench/user/search.py "$@"
