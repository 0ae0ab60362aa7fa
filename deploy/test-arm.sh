#!/usr/bin/env bash
# Cross-compiles the CPU kernels' property tests for aarch64, and runs them under qemu-user. It needs
# Debian, whose mirrors carry the Arm libraries too; they are unpacked, and not installed.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
apt_install g++-aarch64-linux-gnu qemu-user || fail "g++-aarch64-linux-gnu and qemu-user are needed"
build lint
sysroot=$PWD/.tools/arm64
out=$PWD/build-arm

if [[ ! -d $sysroot/usr ]]; then
  mkdir -p "$sysroot/lists/partial"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$sysroot"
    -o Dir::State::Lists="$sysroot/lists" -o Dir::State::status=/dev/null -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  (cd "$sysroot" && "${apt[@]}" download libabsl-dev libgmock-dev libgtest-dev libhwy-dev libhwy1 \
    libprotobuf-dev)
  for package in "$sysroot"/*.deb; do dpkg-deb --extract "$package" "$sysroot"; done
fi

rm -rf "$out"
mkdir "$out"
flags=(-std=c++20 -DNDEBUG -DTILETUNE_VERSION='"arm"' -I"$PWD" -I"$PWD/include"
  -isystem "$PWD/build-lint/generated" -isystem "$sysroot/usr/include")
compile() {
  local optimisation=$1
  shift
  # Files in different folders have the same names, so each object is named by its source's path.
  for source; do echo "$source -o $out/${source//\//_}.o"; done |
    xargs -P "$(nproc)" -L 1 aarch64-linux-gnu-g++ "${flags[@]}" "$optimisation" -c
}
compile -O2 kernels/cpu/simd/*.cc kernels/cpu/{matmul/{base_tiles,block_product,plan,strip_product},softmax/kernel,thread_pool}.cc
compile -O0 base/{files,parse,printable,system}.cc api/{field_text,json,words}.cc ops/*.cc ops/*/*.cc \
  build-lint/generated/tiletune/v1/{ascend,cube_tiling,problem,record,service,tiling}.pb.cc \
  kernels/cpu/{kernel,layout,matmul/{kernel,orientation,panel_loader,weight_packer},rules,target}.cc \
  tests/kernels/cpu/kernel_test.cc tests/support/{instruction_sets,naive,random_cases}.cc

libraries=$sysroot/usr/lib/aarch64-linux-gnu
aarch64-linux-gnu-g++ "$out"/*.o -L"$libraries" -lgmock_main -lgmock -lgtest -l:libprotobuf.a -lhwy \
  -Wl,--start-group "$libraries"/libabsl_*.a -Wl,--end-group -pthread -o "$out/kernel_test"
# The first has every extension. The second has only the dot products, as the Kunpeng 920 does.
for processor in max neoverse-n1; do
  qemu-aarch64 -cpu "$processor" -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$libraries" \
    "$out/kernel_test" --gtest_brief=1
done
