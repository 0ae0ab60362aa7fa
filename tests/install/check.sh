#!/usr/bin/env bash
# Installs a finished build elsewhere, builds an outside project on it, and runs the sweep Job's
# own command lines as three shards: tests/install/check.sh BUILD_DIR
set -euo pipefail
top=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d /tmp/tiletune-install-XXXXXX)
daemon=
trap '[[ -z $daemon ]] || { kill "$daemon"; wait "$daemon"; }; rm -rf "$work"' EXIT

cmake --install "$1" --prefix "$work/prefix" >/dev/null
cmake -S "$top/tests/install" -B "$work/outside" -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build "$work/outside"

export PATH=$work/prefix/bin:$PATH TILETUNE_SERVER=unix:$work/socket TILETUNE_LOCK_DIR=$work
exec {ready}< <(exec tiletuned --db "$work/fleet.db" --listen "$TILETUNE_SERVER" --tune-devices none)
daemon=$!
read -r -u "$ready"
"$work/outside/tuned_matmul" | grep 'y\[0\]\[0\] = 384'
answer=$(tiletune lookup matmul --m 8 --n 256 --k 384 --trans-b --b-format packed --json)
"$work/outside/packed_matmul" "$answer" | grep '32 rows: y\[31\]\[0\] = 384'
if ldd "$work/outside/packed_matmul" | grep grpc; then exit 1; fi

script=$(sed -n '/- |$/,/env:$/p' "$top/deploy/kubernetes/common/sweep.yaml" | sed '1d;$d')
workload=$top/deploy/kubernetes/cpu/workload.csv
status=0
tiletune lookup -f "$workload" --require-measured &>/dev/null || status=$?
((status == 3))
for index in 0 1 2; do
  install -D "$workload" "$work/$index/workload/workload.csv"
  (cd "$work/$index" && JOB_COMPLETION_INDEX=$index SHARDS=3 sh -ec "$script")
done
tiletune lookup -f "$workload" --require-measured
