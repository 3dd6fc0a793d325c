{{/*
What edges and collectors have in common. Each template takes a dict with `top`, the chart's root
context, and `role`, which is "edge" or "collector".
*/}}

{{- define "spoolway.selector" -}}
app.kubernetes.io/name: spoolway
app.kubernetes.io/instance: {{ .top.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{- define "spoolway.metadata" -}}
name: {{ .top.Release.Name }}-{{ .role }}
namespace: {{ .top.Release.Namespace | quote }}
labels: {{- include "spoolway.selector" . | nindent 2 }}
{{- end }}

{{/* The service account and the ConfigMap. `parts` holds the role's sources, channels and sinks. */}}
{{- define "spoolway.accountAndConfig" -}}
{{- $values := get .top.Values .role -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "spoolway.metadata" . | nindent 2 }}
  annotations: {{ toJson $values.serviceAccountAnnotations }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "spoolway.metadata" . | nindent 2 }}
data:
  agent.toml: |
    include = "extra.toml"
    admin.listen = "{{ .top.Values.listenAddress }}:9741"
    {{- .parts | nindent 4 }}
  extra.toml: {{ toJson $values.config }}
{{- end }}

{{- define "spoolway.podMetadata" -}}
{{- $values := get .top.Values .role -}}
labels: {{ merge (include "spoolway.selector" . | fromYaml) $values.podLabels | toJson }}
annotations: {{ toJson $values.podAnnotations }}
{{- end }}

{{/* The keys of a pod's spec. It ends in the list of volumes, which the caller can continue. */}}
{{- define "spoolway.pod" -}}
{{- $values := get .top.Values .role -}}
serviceAccountName: {{ .top.Release.Name }}-{{ .role }}
enableServiceLinks: false
# A stopping agent publishes for up to its shutdown_timeout of 30 seconds.
terminationGracePeriodSeconds: 45
imagePullSecrets: {{ toJson .top.Values.imagePullSecrets }}
priorityClassName: {{ quote $values.priorityClassName }}
nodeSelector: {{ toJson $values.nodeSelector }}
affinity: {{ toJson $values.affinity }}
tolerations: {{ toJson $values.tolerations }}
volumes:
  - { name: config, configMap: { name: {{ .top.Release.Name }}-{{ .role }} } }
  - { name: tmp, emptyDir: {} }
  {{- with $values.secret }}
  - { name: secret, secret: { secretName: {{ quote . }}, defaultMode: 0440 } }
  {{- end }}
{{- end }}

{{/* The keys of the container. It ends in the list of mounts, which the caller can continue. */}}
{{- define "spoolway.container" -}}
{{- $values := get .top.Values .role -}}
{{- if and .top.Values.tls.enabled (not $values.secret) }}
{{- fail (printf "tls.enabled needs %s.secret, with tls.crt, tls.key and ca.crt" .role) }}
{{- end -}}
name: spoolway
image: {{ required "set image to the image that you have pushed" .top.Values.image | quote }}
{{- if $values.secret }}
args: [run, --watch, /etc/spoolway, --watch, /etc/spoolway-secret]
{{- end }}
env: {{ concat (.env | default list) $values.env | default list | toJson }}
envFrom: {{ toJson $values.envFrom }}
resources: {{ toJson $values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
  seccompProfile: { type: RuntimeDefault }
# This does not ask /healthz, which also fails while a store is down. A restart would not mend that.
livenessProbe:
  httpGet: { path: /metrics, port: admin }
  timeoutSeconds: 5
  failureThreshold: 12
volumeMounts:
  - { name: config, mountPath: /etc/spoolway, readOnly: true }
  - { name: data, mountPath: /var/lib/spoolway }
  - { name: tmp, mountPath: /tmp }
  {{- if $values.secret }}
  - { name: secret, mountPath: /etc/spoolway-secret, readOnly: true }
  {{- end }}
{{- end }}
