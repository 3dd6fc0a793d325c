# eslint and tsc, with node_modules outside the checkout.
command -v npm >/dev/null || debian nodejs npm
export SPOOLWAY_JAVASCRIPT=$TOOLS/javascript
if ! cmp -s .ci/javascript/package-lock.json "$SPOOLWAY_JAVASCRIPT/installed.json"; then
  mkdir -p "$SPOOLWAY_JAVASCRIPT"
  cp .ci/javascript/package{,-lock}.json "$SPOOLWAY_JAVASCRIPT"
  npm ci --loglevel=error --no-audit --no-fund --ignore-scripts --prefix "$SPOOLWAY_JAVASCRIPT"
  cp .ci/javascript/package-lock.json "$SPOOLWAY_JAVASCRIPT/installed.json"
fi
