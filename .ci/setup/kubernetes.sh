# A Kubernetes API server with its store and its client. No pod runs.
debian openssl
conda kubernetes-server kube-apiserver
conda kubernetes-client kubectl
conda etcd etcd
