# Java 8, which most plugins are built for, and the reader of lzop files.
debian lzop
export SPOOLWAY_JAVA_8=$TOOLS/java-8
[ -x "$SPOOLWAY_JAVA_8/bin/java" ] || micromamba create -q -y -p "$SPOOLWAY_JAVA_8" -c conda-forge --no-deps openjdk=8
