# ClickHouse's own engine, which tests/tables/clickhouse_server.py puts behind HTTP.
engine=$TOOLS/clickhouse
if [ ! -f "$engine/26.12.0" ]; then
  python3 -c 'import ensurepip' 2>/dev/null || debian python3-venv
  python3 -m venv --clear "$engine"
  "$engine/bin/pip" -q install --no-compile --no-deps chdb-core==26.12.0
  touch "$engine/26.12.0"
fi
export SPOOLWAY_CLICKHOUSE_PYTHON=$engine/bin/python
