# The committed jar of the JVM's host must be what its sources give. The tests lint their own Java.
set -euo pipefail
host=$PWD/src/jvm/host
shellcheck "$host/build.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$host/build.sh" "$SPOOLWAY_JARS/flume" "$work/fresh.jar"
javac -Xlint:all,-classfile,-path -Werror -proc:none -cp "$SPOOLWAY_JARS/flume-hbase/*" -d "$work" examples/runner/HBaseTable.java
mkdir "$work/fresh" "$work/committed"
(cd "$work/fresh" && jar xf ../fresh.jar)
(cd "$work/committed" && jar xf "$host/host.jar")
diff -r "$work/fresh" "$work/committed" || { echo "run src/jvm/host/build.sh, and commit the jar"; exit 1; }
