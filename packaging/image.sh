#!/usr/bin/env bash
# Builds the Dockerfile's image without a daemon or root, with every feature, as an OCI layout.
# Prints FOLDER:TAG, which `skopeo copy oci:FOLDER:TAG` takes. Needs umoci, and Debian 12 or later.
# Usage: packaging/image.sh [BINARY [FOLDER]], where BINARY is packed instead of a new release build.
set -euo pipefail
binary=${1:+$(realpath "$1")} folder=${2:+$(realpath -m "$2")}
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
[ -n "$binary" ] || cargo build --release --locked --all-features
: "${binary:=$target/release/spoolway}" "${folder:=$target/image}"
layer=$(mktemp)
trap 'rm -f "$layer"' EXIT
packaging/image-layer.sh "$binary" "$layer"

settings=()
for instruction in USER ENTRYPOINT CMD; do
  for word in $(sed -n "s/^$instruction //p" packaging/Dockerfile | tr -d '[]",'); do
    settings+=("--config.${instruction,,}=$word")
  done
done

image=$folder:$("$binary" --version | cut -d ' ' -f 2)
[ -f "$folder/oci-layout" ] || umoci init --layout "$folder"
umoci new --image "$image"
umoci raw add-layer --image "$image" "$layer"
umoci config --image "$image" "${settings[@]}"
umoci gc --layout "$folder"
echo "$image"
