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

# conda_create NAME FILE [PACKAGE...] makes .tools/NAME from conda-forge, unless it is up to date.
conda_create() {
  local prefix=$PWD/.tools/$1 conda create=(create --override-channels --channel conda-forge) wanted
  wanted=$(cat "$2" && printf '%s\n' "${@:3}")
  [[ $(cat "$prefix/installed.txt" 2>/dev/null) != "$wanted" ]] || return 0
  conda=$(type -P micromamba || type -P mamba || type -P conda) ||
    fail "the packages in $2 come from conda-forge: install micromamba, mamba or conda"
  [[ $2 != *.yml ]] || create=(env create)
  rm -rf "$prefix"
  "$conda" "${create[@]}" --yes --quiet --prefix "$prefix" --file "$2" "${@:3}"
  echo "$wanted" >"$prefix/installed.txt"
}

# unpack_debs NAME PACKAGE... unpacks Debian's packages into .tools/NAME. Installing them would start
# their services, or register their emulators, for the whole machine.
unpack_debs() {
  local prefix=$PWD/.tools/$1 package
  [[ $(cat "$prefix/installed.txt" 2>/dev/null) != "${*:2}" ]] || return 0
  command -v apt-get >/dev/null || fail "${*:2} come from Debian, and this host has no apt"
  rm -rf "$prefix"
  mkdir -p "$prefix/lists/partial"
  local apt=(apt-get -qq -o "Dir::State::Lists=$prefix/lists" -o "Dir::Cache=$prefix/lists"
    -o "APT::Sandbox::User=$(id -un)")
  (cd "$prefix/lists" && "${apt[@]}" update && "${apt[@]}" download "${@:2}")
  for package in "$prefix"/lists/*.deb; do dpkg-deb --extract "$package" "$prefix"; done
  rm -rf "$prefix/lists"
  echo "${*:2}" >"$prefix/installed.txt"
}

# wheel [ARCH] prints the path of the wheel that was built last for this host's processor, or for ARCH.
# shellcheck disable=SC2120
wheel() {
  compgen -G "$PWD/build/wheels/tiletune-*_${1:-$(uname -m)}.whl" ||
    fail "there is no wheel in build/wheels; run deploy/wheel.sh${1:+ --arch $1} first"
}

install_tools() {
  conda_create "$1" "deploy/$1-tools.txt"
}

# Makes .tools/torch, with PyTorch, Triton, transformers and the wheel that was built last.
install_torch() {
  local pip=(.tools/torch/bin/pip install --quiet --disable-pip-version-check --root-user-action ignore)
  install_tools torch
  "${pip[@]}" 'triton==3.9.*' 'transformers==5.27.*' 'peft==0.22.*' h2 protobuf einops
  "${pip[@]}" --no-deps fla-core==0.6.2 liger-kernel==0.8.7
  "${pip[@]}" --force-reinstall --no-deps "$(wheel)"
}

# Makes .tools/ascend, with Triton-Ascend, its compiler and the wheel that was built last.
install_ascend() {
  local pip=(.tools/ascend/bin/pip install --quiet --disable-pip-version-check --root-user-action ignore)
  install_tools ascend
  "${pip[@]}" triton-ascend==3.2.0 ascendnpu-ir==1.2.0 pybind11 setuptools h2 protobuf
  "${pip[@]}" --no-deps vllm-ascend==0.23.0
  "${pip[@]}" --force-reinstall --no-deps "$(wheel)"
}

# python_tests ENVIRONMENT NAME... runs each of the named modules or classes in a process of its own.
python_tests() {
  (cd tests/python && printf '%s\n' "${@:2}" | xargs --max-procs "$(nproc)" --max-args 1 "$1/bin/python" -m unittest)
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
