{{/* The sources, channels and sinks of each role, in TOML. */}}

{{- define "spoolway.edgeParts" }}
[sources.pods]
type = "taildir"
paths = "/var/log/pods/*/*/*.log*"
container_logs = true
kubernetes.node = "${env:SPOOLWAY_HOST_NAME}"
channels = ["pods"]
{{ .Values.edge.source }}

[channels.pods]
capacity = {{ quote .Values.edge.capacity }}

# Each collector has a sink of its own. Behind one Service, an edge could not send an event whose
# answer was lost to the same collector again, and so the event might arrive twice.
{{- $members := list }}
{{- range until (int .Values.collector.replicas) }}
{{- $members = append $members (printf "collector-%d" .) }}

[sinks.collector-{{ . }}]
type = "avro"
channel = "pods"
address = "{{ $.Release.Name }}-collector-{{ . }}.{{ $.Release.Name }}-collector.{{ $.Release.Namespace }}.svc:4141"
{{- if $.Values.tls.enabled }}
tls.cert = "/etc/spoolway-secret/tls.crt"
tls.key = "/etc/spoolway-secret/tls.key"
tls.ca = "/etc/spoolway-secret/ca.crt"
tls.server_name = {{ quote $.Values.tls.serverName }}
{{- end }}
{{- else }}
{{- fail "collector.replicas must be at least 1" }}
{{- end }}

[sink_groups.collectors]
sinks = {{ toJson $members }}
policy = "round_robin"
{{- end }}

{{- define "spoolway.collectorParts" }}
{{- if not (or .Values.url .Values.collector.config) }}
{{- fail "set url to a store such as s3://lake/logs, or write sinks in collector.config" }}
{{- end }}
{{- if and .Values.url (or (not (contains "://" .Values.url)) (hasPrefix "file:" .Values.url)) }}
{{- fail "url must name a remote store, such as s3://lake/logs" }}
{{- end }}
{{- if gt (len .Release.Name) 42 }}
{{- fail "the release's name can have at most 42 characters, since labels are made from it" }}
{{- end }}
{{- $paths := dict "pods" "namespace=%{namespace}/day=%Y-%m-%d" }}
[sources.edges]
type = "avro"
listen = "{{ .Values.listenAddress }}:4141"
channels = ["pods"]
{{- if .Values.tls.enabled }}
tls.cert = "/etc/spoolway-secret/tls.crt"
tls.key = "/etc/spoolway-secret/tls.key"
tls.client_ca = "/etc/spoolway-secret/ca.crt"
{{- end }}

{{- if .Values.collector.otlp }}
{{- $_ := set $paths "otlp" "day=%Y-%m-%d" }}

[sources.otlp]
type = "otlp"
listen = ["{{ .Values.listenAddress }}:4317", "{{ .Values.listenAddress }}:4318"]
channels = ["otlp"]
{{ .Values.collector.otlpSource }}
{{- end }}

{{- range $channel, $path := $paths }}

[channels.{{ $channel }}]
capacity = {{ quote $.Values.collector.capacity }}
{{- if $.Values.url }}

[sinks.{{ $channel }}]
type = "object_store"
channel = "{{ $channel }}"
url = {{ printf "%s/%s" (trimSuffix "/" $.Values.url) $channel | quote }}
path = "{{ $path }}"
{{- if eq $channel "pods" }}
format = "json"
{{- else }}
# The source makes each record a line of JSON already.
file_suffix = ".jsonl.zst"
{{- end }}
compression = "zstd"
{{- end }}
{{- end }}
{{- end }}
