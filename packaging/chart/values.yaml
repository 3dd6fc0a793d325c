# docs/guides/kubernetes.md explains how these values work together.

# Required: the image that you have pushed, with its tag.
image: ""
imagePullSecrets: []

# A store such as s3://lake/logs. The collectors write zstd-compressed JSON lines below it, in pods/
# and otlp/. Leave it empty to write your own sinks in collector.config.
url: ""

# The address on which the pods listen. Use "[::]" in a cluster with IPv6.
listenAddress: 0.0.0.0

tls:
  # Makes edges and collectors encrypt, and check each other's certificates. Both edge.secret and
  # collector.secret must then hold tls.crt, tls.key and ca.crt.
  enabled: false
  # The name in the collectors' certificate.
  serverName: spoolway-collector

# Lets only the edges reach the collectors' port 4141.
networkPolicy: true

# An edge on each node reads that node's pod logs.
edge:
  # Further keys of the taildir source, in TOML. Your text replaces this one, so repeat its key.
  source: |
    multiline = "auto"
  # Further top-level keys and parts, in TOML.
  config: ""
  # The node's folders that the edge may read. With Docker as the runtime, the logs are links, so add
  # /var/lib/docker/containers.
  logPaths: [/var/log/pods]
  # On nodes that enforce SELinux, { type: spc_t } lets the edge use the node's folders.
  seLinuxOptions: {}
  # The most that an edge keeps on its node's disk, with a unit.
  capacity: 2GiB
  # The node's folder for that. The default is /var/lib/spoolway-NAMESPACE-RELEASE.
  dataPath: ""
  # The name of a Secret, whose files appear in /etc/spoolway-secret.
  secret: ""
  env: []
  envFrom: []
  resources:
    requests: { cpu: 50m, memory: 64Mi }
    limits: { memory: 512Mi }
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: { kubernetes.io/os: linux }
  affinity: {}
  tolerations:
    - operator: Exists

# The collectors take the edges' events, and write them to the store.
collector:
  replicas: 2
  # Takes OpenTelemetry's logs too, on the ports 4317 and 4318 of the Service RELEASE-otlp.
  otlp: false
  # Further keys of that source, in TOML, such as its `token`, `tls` and `interceptors`.
  otlpSource: ""
  # Further top-level keys and parts, in TOML. The channels are `pods` and `otlp`.
  config: ""
  # The most that each channel keeps on a collector's volume.
  capacity: 8GiB
  # The size and class of that volume, which must hold every channel. Kubernetes does not let an
  # upgrade change them.
  storage: 20Gi
  storageClassName: ""
  # The keys from here on are as for the edge.
  secret: ""
  env: []
  envFrom: []
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: { kubernetes.io/os: linux }
  affinity: {}
  tolerations: []
