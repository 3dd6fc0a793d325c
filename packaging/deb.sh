#!/usr/bin/env bash
# Builds target/debian/spoolway_VERSION_ARCH.deb for this host with every feature, and prints its path.
# Usage: packaging/deb.sh [BINARY], where BINARY is packed instead of a new release build.
set -euo pipefail
binary=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}
[ -n "$binary" ] || cargo build --release --locked --all-features
packaging/pack.sh "${binary:-$target/release/spoolway}" "$target/debian" deb
