# shellcheck shell=bash
# Sourced by the other scripts. It changes to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
  echo "error: $*" >&2
  exit 1
}

# Installs those of the given Debian packages that are missing. Fails without apt or root.
apt_install() {
  local missing=() package root=()
  command -v dpkg-query >/dev/null || return 1
  for package; do
    if [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  if ((EUID != 0)); then
    sudo true 2>/dev/null || return 1
    root=(sudo)
  fi
  "${root[@]}" apt-get update -qq &&
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_create NAME FILE makes .tools/NAME from conda-forge, unless it is up to date.
conda_create() {
  local prefix=$PWD/.tools/$1 conda create=(create --override-channels --channel conda-forge)
  cmp --silent "$2" "$prefix/installed.txt" && return
  conda=$(type -P micromamba || type -P mamba || type -P conda) ||
    fail "the packages in $2 come from conda-forge: install micromamba, mamba or conda"
  [[ $2 != *.yml ]] || create=(env create)
  rm -rf "$prefix"
  "$conda" "${create[@]}" --yes --quiet --prefix "$prefix" --file "$2"
  cp "$2" "$prefix/installed.txt"
}

install_tools() {
  conda_create "$1" "deploy/$1-tools.txt"
}

# Makes .tools/torch, with PyTorch, Triton, transformers and the wheel that was built last.
install_torch() {
  local pip=(.tools/torch/bin/pip install --quiet --disable-pip-version-check --root-user-action ignore)
  install_tools torch
  "${pip[@]}" 'triton==3.9.*' 'transformers==5.27.*' 'peft==0.22.*' h2 protobuf
  "${pip[@]}" --force-reinstall --no-deps build/wheels/tiletune-*.whl
}

# What building needs: Debian's packages, or where they cannot be had, conda-forge's. Once a checkout
# has those it keeps to them, and TILETUNE_CONDA=1 asks for them.
install_packages() {
  local wanted prefix=$PWD/.tools/build
  mapfile -t wanted < <(grep -v -e '^#' -e '^$' deploy/packages.txt)
  [[ -z ${TILETUNE_CONDA:-} && ! -d $prefix ]] && apt_install "${wanted[@]}" && return
  echo "Building with the packages in environment.yml." >&2
  conda_create build environment.yml
  export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix CXX=$prefix/bin/c++
  export LDFLAGS="-Wl,-rpath,$prefix/lib -Wl,-rpath-link,$prefix/lib"
  # This Protobuf's headers annotate containers for ASan and its library does not: false alarms.
  export ASAN_OPTIONS=detect_container_overflow=0
}

# build PRESET [TARGET...]. Warnings are errors if TILETUNE_WERROR is ON, and the SIMD kernels are
# those of another build if TILETUNE_SIMD_LIBRARY names its library.
build() {
  local preset=$1
  shift
  cmake --preset "$preset" --log-level=WARNING "-DTILETUNE_SIMD_LIBRARY=${TILETUNE_SIMD_LIBRARY:-}" \
    ${TILETUNE_WERROR:+"-DTILETUNE_WERROR=$TILETUNE_WERROR"} >/dev/null
  cmake --build --preset "$preset" --parallel "$(nproc)" ${1:+--target "$@"}
}
