{{- $collector := dict "top" . "role" "collector" "parts" (include "spoolway.collectorParts" .) }}
{{- include "spoolway.accountAndConfig" $collector }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "spoolway.metadata" $collector | nindent 2 }}
spec:
  serviceName: {{ .Release.Name }}-collector
  replicas: {{ .Values.collector.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "spoolway.selector" $collector | nindent 6 }}
  template:
    metadata: {{- include "spoolway.podMetadata" $collector | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "spoolway.selector" $collector | nindent 14 }}
      {{- include "spoolway.pod" $collector | nindent 6 }}
      containers:
        # The OTLP ports are listed even if they are closed, so that opening them restarts no pod.
        - ports:
            - { name: admin, containerPort: 9741 }
            - { name: hop, containerPort: 4141 }
            - { name: otlp-grpc, containerPort: 4317 }
            - { name: otlp-http, containerPort: 4318 }
          # A collector stays ready while its store is down, because its channels keep the events.
          readinessProbe:
            tcpSocket: { port: hop }
          {{- include "spoolway.container" $collector | nindent 10 }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: {{ quote .Values.collector.storage }} } }
        {{- with .Values.collector.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
---
# This Service has no address of its own. It gives each collector a name that never changes.
apiVersion: v1
kind: Service
metadata: {{- include "spoolway.metadata" $collector | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "spoolway.selector" $collector | nindent 4 }}
  ports:
    - { name: hop, port: 4141 }
    - { name: admin, port: 9741 }
{{- if .Values.collector.otlp }}
---
apiVersion: v1
kind: Service
metadata: {{- include "spoolway.metadata" (dict "top" . "role" "otlp") | nindent 2 }}
spec:
  selector: {{- include "spoolway.selector" $collector | nindent 4 }}
  ports:
    - { name: grpc, port: 4317 }
    - { name: http, port: 4318 }
{{- end }}
{{- if .Values.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "spoolway.metadata" $collector | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "spoolway.selector" $collector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 4141 }]
      from:
        - podSelector:
            matchLabels: {{- include "spoolway.selector" (dict "top" . "role" "edge") | nindent 14 }}
    - ports: [{ port: 9741 }, { port: 4317 }, { port: 4318 }]
{{- end }}
