# A Kubernetes API server with its store and its clients, and the tools that make the image and run
# its command as a pod would.
debian openssl hostname libcap2-bin umoci
conda kubernetes-helm helm
conda kubernetes-server kube-apiserver
conda kubernetes-client kubectl
conda etcd etcd
