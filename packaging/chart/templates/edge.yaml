{{- $node := dict "name" "SPOOLWAY_HOST_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "spec.nodeName")) }}
{{- $edge := dict "top" . "role" "edge" "parts" (include "spoolway.edgeParts" .) "env" (list $node) }}
{{- $unique := printf "spoolway-%s-%s" .Release.Namespace .Release.Name }}
{{- include "spoolway.accountAndConfig" $edge }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: {{ $unique }} }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: {{ $unique }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $unique }} }
subjects:
  - { kind: ServiceAccount, name: {{ .Release.Name }}-edge, namespace: {{ quote .Release.Namespace }} }
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "spoolway.metadata" $edge | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "spoolway.selector" $edge | nindent 6 }}
  # The old pod must end before the new one starts, because it holds the lock of the data folder.
  updateStrategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 10% }
  template:
    metadata: {{- include "spoolway.podMetadata" $edge | nindent 6 }}
    spec:
      # Only root may read the pods' logs. The container has none of root's capabilities.
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        {{- with .Values.edge.seLinuxOptions }}
        seLinuxOptions: {{ toJson . }}
        {{- end }}
      {{- include "spoolway.pod" $edge | nindent 6 }}
        {{- range $index, $path := .Values.edge.logPaths }}
        - { name: logs-{{ $index }}, hostPath: { path: {{ quote $path }} } }
        {{- end }}
        # The cursors must outlive the pod, or its successor would send every log again.
        - name: data
          hostPath:
            path: {{ .Values.edge.dataPath | default (printf "/var/lib/%s" $unique) | quote }}
            type: DirectoryOrCreate
      containers:
        - ports:
            - { name: admin, containerPort: 9741 }
          # A rollout stops at edges that cannot read or send.
          readinessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          {{- include "spoolway.container" $edge | nindent 10 }}
            {{- range $index, $path := .Values.edge.logPaths }}
            - { name: logs-{{ $index }}, mountPath: {{ quote $path }}, readOnly: true }
            {{- end }}
