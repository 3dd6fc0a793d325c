#!/usr/bin/env bash
# Imports and checks real Flume configs. They name other people's hosts, so none is ever started.
set -euo pipefail
corpus=${1:-$FLUME_CONFIGS}
[ -d "$corpus" ] || { echo "no $corpus here; nothing to import"; exit 0; }
[ -n "${SPOOLWAY:-}" ] || cargo build --locked --quiet
spoolway=${SPOOLWAY:-${CARGO_TARGET_DIR:-target}/debug/spoolway}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The only reasons to refuse an agent. Any other is a fault of ours.
lacking='is a Java class that|is not supported'
faulty='needs the key|is not listed in|is no type;|Flume has no type|a port is a number|no sink reads|a sink reads one channel'

passed=0 unsupported=0 broken=0 wrong=0
for file in "$corpus"/*.properties; do
  : >"$scratch/errors"
  agents=$(sed -nE 's/^\s*([^#.[:space:]]+)\.(sources|channels|sinks)\s*=.*/\1/p' "$file" | sort -u)
  for agent in ${agents:-none}; do
    status=0
    "$spoolway" import "$file" --name "$agent" >"$scratch/agent.toml" 2>"$scratch/said" || status=$?
    if ((status == 0)); then
      "$spoolway" check --config "$scratch/agent.toml" >"$scratch/said" 2>&1 ||
        echo "the import of $agent fails check" >>"$scratch/errors"
    elif ((status != 2)) || ! grep -E "^error: .*properties:[0-9]+: " "$scratch/said" >>"$scratch/errors"; then
      echo "$agent ends with status $status and no line" >>"$scratch/errors"
    fi
  done
  if grep -Ev "$lacking|$faulty" "$scratch/errors"; then
    echo "WRONG: $file"
    ((++wrong))
  elif grep -Eq "$lacking" "$scratch/errors"; then
    ((++unsupported))
  elif [ -s "$scratch/errors" ]; then
    head -n 1 "$scratch/errors"
    ((++broken))
  else
    ((++passed))
  fi
done
echo "$passed pass; $unsupported need a class or feature that we lack;" \
  "$broken have a fault that Flume drops a component for; $wrong are wrong"
# A key that we stopped reading would look like a faulty config, so the count must not fall.
((wrong == 0 && passed >= 72))
