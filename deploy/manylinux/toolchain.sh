# shellcheck shell=bash
# Sourced after common.sh, by the scripts that build for glibc 2.28 on either processor.

# use_manylinux ARCH installs conda-forge's compiler and libraries for x86_64 or aarch64, and sets:
#   platform  conda's name for ARCH
#   sysroot   glibc 2.28 for ARCH
#   out       the folder that build_manylinux builds in
use_manylinux() {
  local sqlite tools=$PWD/.tools/manylinux-$1-tools
  # SQLite's other builds bring 33 MB of ICU's tables.
  case $1 in
    x86_64) platform=linux-64 sqlite=h0c1763c_0 ;;
    aarch64) platform=linux-aarch64 sqlite=h022381a_0 ;;
    *) fail "the architecture must be x86_64 or aarch64, not \"$1\"" ;;
  esac
  conda_create "manylinux-$1-tools" deploy/manylinux/tools.txt "gxx_$platform=14" "sysroot_$platform=2.28"
  CONDA_SUBDIR=$platform CONDA_OVERRIDE_GLIBC=2.28 \
    conda_create "manylinux-$1" deploy/manylinux/libraries.txt "libsqlite=3.52.0=$sqlite"
  # shellcheck disable=SC2034
  sysroot=$tools/$1-conda-linux-gnu/sysroot
  out=$PWD/build-$1
  # The host's own libraries, and the flags that name them, would tie the build to its glibc.
  unset CMAKE_PREFIX_PATH CXXFLAGS LDFLAGS PKG_CONFIG_PATH
  export PATH=$tools/bin:$PATH TILETUNE_ARCH=$1 PKG_CONFIG_LIBDIR=$PWD/.tools/manylinux-$1/lib/pkgconfig
}

# install_python VERSION installs that Python for the chosen processor, and sets python to its folder.
install_python() {
  CONDA_SUBDIR=$platform CONDA_OVERRIDE_GLIBC=2.28 \
    conda_create "python$1-$TILETUNE_ARCH" tests/hosts/python.txt "python=$1"
  # shellcheck disable=SC2034
  python=$PWD/.tools/python$1-$TILETUNE_ARCH
}

# configure_manylinux SOURCE FOLDER [OPTION...]
configure_manylinux() {
  cmake -S "$1" -B "$2" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    --toolchain "$PWD/deploy/manylinux/toolchain.cmake" "${@:3}" >/dev/null
}

# build_manylinux TESTS TARGET..., where TESTS is ON or OFF.
build_manylinux() {
  configure_manylinux . "$out" "-DTILETUNE_TESTS=$1"
  cmake --build "$out" --parallel "$(nproc)" --target "${@:2}"
}
