#!/usr/bin/env bash
# Builds build/tiletune_VERSION_ARCH.deb, for the Debian or Ubuntu release that it runs on.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
apt_install dpkg-dev file || fail "a .deb needs apt, and the packages dpkg-dev and file"
build release tiletune tiletune_client tiletune_cpu_kernels tiletune_runtime
cd build
cpack
