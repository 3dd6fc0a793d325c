# Engines of two years ago, and the Java that Hive 3 needs. java.sh brings Hive itself, and
# formats.sh and examples.sh today's engines.
debian iproute2
export SPOOLWAY_JAVA8=$TOOLS/java8/bin/java
[ -x "$SPOOLWAY_JAVA8" ] || micromamba create -q -y -p "$TOOLS/java8" -c conda-forge openjdk=8
old_readers=$TOOLS/old-readers
if ! cmp -s tests/tables/old-requirements.txt "$old_readers/requirements.txt"; then
  python3 -m venv --clear "$old_readers"
  "$old_readers/bin/pip" -q install --no-compile -r tests/tables/old-requirements.txt
  cp tests/tables/old-requirements.txt "$old_readers/requirements.txt"
fi
export SPOOLWAY_OLD_PYTHON=$old_readers/bin/python
