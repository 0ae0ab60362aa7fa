#!/usr/bin/env bash
# Installs what is missing, builds, tunes a matmul and a softmax, and looks them up after a restart.
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages
build release tiletune tuned_matmul

work=$(mktemp -d /tmp/tiletune-quickstart-XXXXXX)
daemon=
export PATH=$PWD/build/bin:$PATH TILETUNE_SERVER=unix:$work/socket

start_daemon() {
  local ready
  exec {ready}< <(exec tiletuned --db "$work/tilings.db" --listen "$TILETUNE_SERVER" --log-level warning)
  daemon=$!
  read -r -u "$ready" || fail "tiletuned did not start"
}

stop_daemon() {
  [[ -n $daemon ]] && kill "$daemon" 2>/dev/null && wait "$daemon"
  daemon=
}

trap 'stop_daemon; rm -rf "$work"' EXIT

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

matmul=(matmul --m 16 --n 1024 --k 3072 --trans-b)
softmax=(softmax --shape "8,151936")

start_daemon
show tiletune devices
show tiletune tune "${matmul[@]}"
show tiletune tune "${softmax[@]}"
before=$(tiletune list --json)

printf '\nRestarting the daemon.\n'
stop_daemon
start_daemon
show tiletune lookup "${matmul[@]}" --require-measured
show tiletune lookup "${softmax[@]}" --require-measured --json
[[ $(tiletune list --json) == "$before" ]] || fail "the stored tilings changed over the restart"
show tiletune list
show tuned_matmul

cat <<'END'

The same tilings came back after the restart. To keep your own results:
  build/bin/tiletune --db tilings.db tune matmul --m 128 --n 4096 --k 4096 --dtype bf16 --trans-b
END
