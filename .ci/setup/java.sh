# The jars of each pom in .ci/java, each in a folder of its own below $SPOOLWAY_JARS.
command -v mvn >/dev/null || debian default-jre-headless maven
export SPOOLWAY_JARS=$TOOLS/jars
for pom in .ci/java/*.xml; do
  jars=$SPOOLWAY_JARS/$(basename "$pom" .xml)
  cmp -s "$pom" "$jars/pom.xml" && continue
  rm -rf "$jars"
  mvn -B -q -f "$pom" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$jars"
  cp "$pom" "$jars/pom.xml"
done
