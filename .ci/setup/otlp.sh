# OpenTelemetry's Python SDK and Collector. Neither Debian nor conda-forge has the Collector, so it
# is built here, once for each version of .ci/collector.
debian openssl python3-venv
export SPOOLWAY_OTEL_PYTHON=$TOOLS/otel-sdk/bin/python
[ -x "$SPOOLWAY_OTEL_PYTHON" ] || python3 -m venv "$TOOLS/otel-sdk"
"$SPOOLWAY_OTEL_PYTHON" -m pip -q install --no-compile opentelemetry-{sdk,exporter-otlp}==1.46.2

collector=$TOOLS/collector-$(cat .ci/collector/* | cksum | cut -d' ' -f1)
export SPOOLWAY_COLLECTOR=$collector/otelcol
if [ ! -x "$SPOOLWAY_COLLECTOR" ]; then
  command -v go >/dev/null || conda go-nocgo go
  cp -rT .ci/collector "$collector"
  CGO_ENABLED=0 nice -n 10 go build -C "$collector" -mod=mod -gcflags=all=-dwarf=false -ldflags=-s
fi
