set -euo pipefail
python=$SPOOLWAY_EXAMPLES_PYTHON
"$python" -m ruff check --no-cache --config examples/ruff.toml examples tests/examples
"$python" -m ruff format --no-cache --config examples/ruff.toml --check examples tests/examples
# One example at a time, since each has a generate.py.
for manifest in examples/*/example.toml; do
  "$python" -m mypy --config-file examples/mypy.ini --cache-dir target/mypy examples/run.py "${manifest%/*}"
done
# Rust tests run those that need a server.
"$python" -m pytest -q tests/examples -k 'not hdfs and not hbase and not catalog'
