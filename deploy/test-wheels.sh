#!/usr/bin/env bash
# Builds both manylinux wheels on an x86-64 host, and uses each in a root that has only glibc 2.28
# and Python: the Arm one under qemu-user. Each then reads the other's results. Pages have 4 KiB,
# since with larger ones qemu 7.2 crashes in the loader.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=deploy/manylinux/toolchain.sh
source deploy/manylinux/toolchain.sh

if [[ ${1:-} == --inside ]]; then
  # The mounts belong to emulate.sh's namespace, so they end with this process.
  work=$2 sysroot=$3 python=$4 jail=$2/root
  mount -t tmpfs none "$jail"
  mkdir -p "$jail"/{dev,lib64,proc,python,sys,tmp,work}
  ln -s lib64 "$jail/lib"
  for folder in dev proc sys; do mount --rbind "/$folder" "$jail/$folder"; done
  mount --bind "$sysroot/lib64" "$jail/lib64"
  mount --bind "$python" "$jail/python"
  mount --bind "$work" "$jail/work"
  run=(env -i HOME=/tmp TILETUNE_ASSUME_QUIET=1 "QEMU_CPU=$QEMU_CPU" "$(command -v chroot)" "$jail")
  [[ $sysroot == *aarch64* ]] || umount "$jail/proc/cpuinfo"
  "${run[@]}" /python/bin/python -m venv /tmp/venv
  "${run[@]}" /tmp/venv/bin/pip install --quiet --no-compile --no-index --find-links /work/wheels tiletune
  "${run[@]}" /tmp/venv/bin/python /work/first_use.py "${@:5}"
  exit
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work"/{root,wheels,x86_64,aarch64,again}
cp tests/hosts/first_use.py "$work"

# use_wheel ARCH PYTHON FOLDER [OTHER], with the folders as first_use.py takes them.
use_wheel() (
  deploy/wheel.sh --arch "$1" | tail -n 1
  use_manylinux "$1"
  install_python "$2"
  (($(stat --format %s "$(wheel "$1")") <= 40000000)) || fail "the wheel is above 40 MB"
  build/venv/bin/pip download --quiet --disable-pip-version-check --dest "$work/wheels" --only-binary :all: \
    --python-version "$2" --platform "manylinux_2_28_$1" --platform "manylinux2014_$1" "$(wheel "$1")"
  tests/hosts/emulate.sh deploy/test-wheels.sh --inside "$work" "$sysroot" "$python" "${@:3}"
)
use_wheel x86_64 3.10 /work/x86_64
use_wheel aarch64 3.12 /work/aarch64 /work/x86_64
use_wheel x86_64 3.13 /work/again /work/aarch64
