#!/usr/bin/env bash
# Times random CPU matmuls, fits the constants of their prior to the timings, and prints the
# constants with their scores. It changes no source file. Run nothing else meanwhile.
#
#   deploy/fit-prior.sh [--problems N] [--candidates N] [--seed N]
# shellcheck source=deploy/common.sh
source "$(dirname "$0")/common.sh"

install_packages >&2
build release fit_prior >&2
timings=build/prior-timings.tsv
# A run that fails or is interrupted leaves the previous run's timings in place.
build/bin/fit_prior measure "$@" >"$timings.partial"
mv "$timings.partial" "$timings"
echo "The timings are in $timings." >&2
build/bin/fit_prior fit "$timings"
