# The tests compile the Java that drives Hive with every lint on.
set -euo pipefail
javac -Xlint:all,-classfile,-path -Werror -proc:none -cp "$SPOOLWAY_JARS/iceberg/*" -d target/catalog tests/tables/Catalog.java
python=$SPOOLWAY_EXAMPLES_PYTHON
"$python" -m ruff check --no-cache --config examples/ruff.toml tests/tables
"$python" -m ruff format --no-cache --config examples/ruff.toml --check tests/tables
"$python" -m mypy --strict --ignore-missing-imports --cache-dir target/mypy tests/tables
