#!/usr/bin/env bash
# A double of the toolkit's compiler: the host's compiler, over the stand-in for Ascend C. The
# script logs each source's name, and fails if TILETUNE_TEST_ACL has a file "<name>.fails". With a file
# "<name>.hangs", it starts a child that never ends, and writes that child's id to the file.
set -euo pipefail
name=$(basename "$1")
echo "$name" >>"${TILETUNE_TEST_ACL:?}/compiled"
if [[ -e $TILETUNE_TEST_ACL/$name.fails ]]; then
  echo "$name:1:1: error: scripted failure" >&2
  exit 1
fi
if [[ -e $TILETUNE_TEST_ACL/$name.hangs ]]; then
  sleep 300 &
  echo "$!" >"$TILETUNE_TEST_ACL/$name.hangs"
  wait
fi
arguments=()
for argument in "$@"; do
  [[ $argument == --npu-arch=dav-2201 ]] || arguments+=("$argument")
done
exec '@CMAKE_CXX_COMPILER@' -x c++ "${arguments[@]}" -O1 -pthread \
  -I'@PROJECT_SOURCE_DIR@/tests/support/ascendc' -lascendcl
