# OpenSearch, with its own Java, for the `elasticsearch` sink.
export SPOOLWAY_OPENSEARCH=$TOOLS/opensearch
[ -d "$SPOOLWAY_OPENSEARCH/lib/jvm" ] || micromamba create -q -y -p "$SPOOLWAY_OPENSEARCH" -c conda-forge opensearch=3.5
