# Java 8, which most plugins are built for, and the reader of lzop files.
debian lzop
export SPOOLWAY_JAVA8=$TOOLS/java8/bin/java
[ -x "$SPOOLWAY_JAVA8" ] || micromamba create -q -y -p "$TOOLS/java8" -c conda-forge openjdk=8
