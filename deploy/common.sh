# shellcheck shell=bash
# Sourced by the other scripts. It changes to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
  echo "error: $*" >&2
  exit 1
}

# Installs those of deploy/packages.txt that are missing.
install_packages() {
  local wanted missing=() package root=()
  mapfile -t wanted < <(grep -v -e '^#' -e '^$' deploy/packages.txt)
  if ! command -v dpkg-query >/dev/null; then
    echo "Not Debian or Ubuntu: assuming that the equivalents of deploy/packages.txt are installed." >&2
    return
  fi
  for package in "${wanted[@]}"; do
    if [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "as root, run: apt-get install ${missing[*]}"
    root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# build PRESET [TARGET...]. Warnings are errors if TILETUNE_WERROR is ON.
build() {
  local preset=$1
  shift
  cmake --preset "$preset" --log-level=WARNING ${TILETUNE_WERROR:+"-DTILETUNE_WERROR=$TILETUNE_WERROR"} >/dev/null
  cmake --build --preset "$preset" --parallel "$(nproc)" ${1:+--target "$@"}
}

# Makes .tools/NAME from the conda-forge packages in deploy/NAME-tools.txt, unless it is up to date.
install_tools() {
  local list=deploy/$1-tools.txt prefix=$PWD/.tools/$1 conda
  cmp --silent "$list" "$prefix/installed.txt" && return
  conda=$(type -P micromamba || type -P mamba || type -P conda) ||
    fail "the packages in $list come from conda-forge: install micromamba, mamba or conda"
  rm -rf "$prefix"
  "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge --file "$list"
  cp "$list" "$prefix/installed.txt"
}
