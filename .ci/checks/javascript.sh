# Lints and type-checks all JavaScript. To change a version, edit .ci/javascript/package.json and
# run `npm install --package-lock-only` there.
set -euo pipefail
PATH=$SPOOLWAY_JAVASCRIPT/node_modules/.bin:$PATH

# Both tools look for node_modules above the files, so they get a copy that lies below it.
copy=$(mktemp -d -p "$SPOOLWAY_JAVASCRIPT")
trap 'rm -rf "$copy"' EXIT
find src examples tests \( -name '*.js' -o -name '*.d.ts' \) -exec cp --parents -t "$copy" {} +
cp .ci/javascript/* "$copy"
cd "$copy"

eslint --max-warnings 0 .
tsc --project tsconfig.browser.json
tsc --project tsconfig.node.json
