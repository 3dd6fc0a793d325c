# The tests compile their Java with every lint on.
set -euo pipefail
python=$SPOOLWAY_EXAMPLES_PYTHON
"$python" -m ruff check --no-cache --config examples/ruff.toml tests/tables
"$python" -m ruff format --no-cache --config examples/ruff.toml --check tests/tables
"$python" -m mypy --strict --ignore-missing-imports --cache-dir target/mypy tests/tables
