# The engines, the database and the browser of examples/. Spark uses the Java of java.sh.
debian chromium mariadb-server-core mariadb-client-core
command -v npm >/dev/null || debian npm
python3 -c 'import ensurepip' 2>/dev/null || debian python3-venv
export SPOOLWAY_EXAMPLES_PYTHON=$TOOLS/examples/bin/python
[ -x "$SPOOLWAY_EXAMPLES_PYTHON" ] || python3 -m venv "$TOOLS/examples"
"$SPOOLWAY_EXAMPLES_PYTHON" -m pip -q install -r tests/examples/requirements.txt
