# Engines of two years ago, Iceberg's readers, and the Javas that Hive 3 and Nessie need.
# java.sh brings Hive and the catalogs, and formats.sh and examples.sh today's engines.
debian iproute2
export SPOOLWAY_JAVA8=$TOOLS/java8/bin/java
[ -x "$SPOOLWAY_JAVA8" ] || micromamba create -q -y -p "$TOOLS/java8" -c conda-forge openjdk=8
export SPOOLWAY_JAVA21=$TOOLS/java21/bin/java
[ -x "$SPOOLWAY_JAVA21" ] || micromamba create -q -y -p "$TOOLS/java21" -c conda-forge openjdk=21
for kind in old iceberg; do
  readers=$TOOLS/$kind-readers
  if ! cmp -s "tests/tables/$kind-requirements.txt" "$readers/requirements.txt"; then
    python3 -m venv --clear "$readers"
    "$readers/bin/pip" -q install --no-compile -r "tests/tables/$kind-requirements.txt"
    cp "tests/tables/$kind-requirements.txt" "$readers/requirements.txt"
  fi
done
export SPOOLWAY_OLD_PYTHON=$TOOLS/old-readers/bin/python
export SPOOLWAY_ICEBERG_PYTHON=$TOOLS/iceberg-readers/bin/python
