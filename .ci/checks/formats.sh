set -euo pipefail
"$SPOOLWAY_PYTHON" -m ruff check --no-cache tests/formats
"$SPOOLWAY_PYTHON" -m ruff format --no-cache --check tests/formats
