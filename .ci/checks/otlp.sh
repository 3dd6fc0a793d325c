# Lints the programs that send OTLP in the tests.
set -euo pipefail
python=$SPOOLWAY_EXAMPLES_PYTHON
sender=tests/sources/send_otlp.py
"$python" -m ruff check --no-cache --config examples/ruff.toml "$sender"
"$python" -m ruff format --no-cache --config examples/ruff.toml --check "$sender"
test -z "$(gofmt -l .ci/collector)"
