#!/usr/bin/env bash
# Runs the Python tests on the manylinux wheel, beside the oldest packages that it supports.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

deploy/wheel.sh --arch "$(uname -m)"
install_tools oldest
pip=(.tools/oldest/bin/pip --quiet --disable-pip-version-check)
"${pip[@]}" install --root-user-action ignore 'triton==3.2.*' 'transformers==4.57.*' 'peft==0.17.*' \
  'protobuf==3.20.0' 'h2==4.1.0' grpcio
# Triton 3.2's own tuner cannot run without a GPU: its decorator drops do_bench, and its interpreter
# refuses options that every Config has.
runtime=.tools/oldest/lib/python3.10/site-packages/triton/runtime
sed -i 's/use_cuda_graph=use_cuda_graph)$/use_cuda_graph=use_cuda_graph, do_bench=do_bench)/' "$runtime/autotuner.py"
sed -i 's/"maxnreg"]$/"maxnreg", "num_buffers_warp_spec", "num_consumer_groups", "reg_dec_producer", "reg_inc_consumer"]/' \
  "$runtime/interpreter.py"
"${pip[@]}" uninstall --root-user-action ignore --yes tiletune
before=$(.tools/oldest/bin/pip freeze)
"${pip[@]}" install --root-user-action ignore "$(wheel)[torch,transformers]"
[[ $(.tools/oldest/bin/pip freeze --exclude tiletune) == "$before" ]] || fail "installing the wheel changed other packages"

python_tests "$PWD/.tools/oldest" test_triton test_twins test_accelerate test_triton_reference test_one_answer \
  test_deploying test_record test_tuning_kernels test_sharing test_client test_workers test_worker_parts test_wheel \
  test_run.TuningTest test_run.MishapTest
