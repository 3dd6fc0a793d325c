#!/usr/bin/env bash
# Compiles the host for Java 8. The jar is committed, so that building Spoolway needs no JDK.
# Usage: src/jvm/host/build.sh FLUME_LIB_FOLDER [JAR]
set -euo pipefail
shopt -s globstar
export LC_ALL=C
here=$(dirname "$(realpath "$0")")
jar=$(realpath "${2:-$here/host.jar}")
classes=$(mktemp -d)
trap 'rm -rf "$classes"' EXIT
# Flume's jars name annotations and other jars that it does not ship.
javac --release 8 -Xlint:all,-options,-classfile,-path -Werror -proc:none -cp "$1/*" -d "$classes" "$here"/**/*.java
cd "$classes"
jar --create --no-manifest --no-compress --date 2000-01-01T00:00:00Z --file "$jar" ./**/*.class
