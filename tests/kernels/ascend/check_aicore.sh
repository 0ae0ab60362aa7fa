#!/usr/bin/env bash
# Usage: check_aicore.sh CLANG++
# Checks that Ascend C kernels call only functions that are marked __aicore__, as the vendor's
# compiler demands. CUDA has the same rule for __device__, so clang's CUDA mode can enforce it.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../../../deploy/common.sh"
clang=$1
# This clang comes without a standard library, so it borrows that of the compiler that builds.
gcc=$(dirname "$("${CXX:-c++}" -print-libgcc-file-name)")
sysroot=$("${CXX:-c++}" -print-sysroot)

# check SOURCE VARIANT. Clang's own headers are named by hand, which leaves out its CUDA wrappers.
check() {
  "$clang" -x cuda --cuda-host-only -nocudainc -nocudalib -std=c++17 -fsyntax-only -w \
    --no-default-config "--gcc-install-dir=$gcc" "--sysroot=${sysroot:-/}" \
    -nobuiltininc -idirafter "$("$clang" -print-resource-dir)/include" \
    -I tests/support/ascendc -include on_device.h "-DTILETUNE_VARIANT=$2" "$1"
}

half=TILETUNE_F16,TILETUNE_F16
for source in kernels/ascend/device/*.asc; do
  case ${source##*/} in
    softmax.asc) variant=$half ;;
    scaled_*) variant=TILETUNE_I8,TILETUNE_BF16,TILETUNE_I32,TILETUNE_I32,false,false,true ;;
    *) variant=$half,TILETUNE_BF16,TILETUNE_F32,false,true,false ;;
  esac
  check "$source" "$variant"
done

# A copy in which one function has lost its mark must fail, or the check above proves nothing.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp --dereference kernels/ascend/device/* "$copy"
sed -i 's/^__aicore__ \(inline int32_t PaddedRow\)/\1/' "$copy/common.h"
[[ $(check "$copy/softmax.asc" "$half" 2>&1) == *"call to __host__ function from __device__"* ]] ||
  fail "clang did not notice a missing __aicore__"
