#!/usr/bin/env bash
# Installs from the path and from a git URL, and runs the main job with each, outside the checkout.
# Arguments go to `cargo install`: `--debug --target-dir target` saves two release builds.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cargo install --locked --root "$work/path" --path . "$@"
cargo install --locked --root "$work/git" --git "file://$PWD" --rev "$(git rev-parse HEAD)" "$@"
for way in path git; do
  mkdir "$work/$way/job"
  cp -r config "$work/$way/job"
  (
    cd "$work/$way/job"
    ../bin/spoolway run --config config/quickstart.toml --once
    cmp <(cat config/samples/purchases-*.log | sort) <(find quickstart-output/lake -name "transaction_log.*" -exec cat {} + | sort)
  )
  echo "PASSED: installed from $way"
done
