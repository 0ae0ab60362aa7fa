#!/usr/bin/env bash
# tests/hosts/emulate.sh COMMAND... runs a command where aarch64 programs start under qemu-user, as on
# a Kunpeng 920. The emulator is registered in a user namespace, which takes root and Linux 6.7.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/../../deploy/common.sh"

if [[ $1 != --inside ]]; then
  ((EUID == 0)) || fail "the emulated host has several users, and only root can map those"
  unpack_debs qemu qemu-user-static
  # The child waits for its users, since a program that starts before it has any gets no privileges.
  # shellcheck disable=SC2016
  unshare --user --mount sh -c 'until grep -q . /proc/self/gid_map; do sleep 0.05; done; exec "$@"' \
    sh tests/hosts/emulate.sh --inside "$@" &
  while [[ /proc/$!/ns/user -ef /proc/self/ns/user ]]; do sleep 0.05; done
  echo "0 0 65536" | tee "/proc/$!/uid_map" "/proc/$!/gid_map" >/dev/null
  trap 'kill $!' INT TERM
  wait $!
  exit
fi

mount -t binfmt_misc none /proc/sys/fs/binfmt_misc || fail "emulating a host needs Linux 6.7"
# The package's own rule matches Arm programs. With flag F, the emulator works in a chroot too.
rule=$(cut -d: -f1-6 .tools/qemu/usr/lib/binfmt.d/qemu-aarch64.conf)
echo "$rule:$PWD/.tools/qemu/usr/bin/qemu-aarch64-static:FP" >/proc/sys/fs/binfmt_misc/register
mount --bind tests/hosts/kunpeng-920.cpuinfo /proc/cpuinfo
# Like the Kunpeng 920, this core has NEON and dot products, but no bf16, i8mm or SVE.
export QEMU_CPU=${QEMU_CPU:-neoverse-n1}
exec "${@:2}"
