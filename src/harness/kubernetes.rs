//! A real Kubernetes API server on loopback, in which no pod runs. It needs `etcd`,
//! `kube-apiserver` and `kubectl` on the PATH.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Finished, Running, certificate, free_port, wait_for};

const ADMIN_TOKEN: &str = "admin-token";

pub struct Kubernetes {
    pub url: String,
    /// The file of the server's certificate, which is its own authority.
    pub ca: PathBuf,
    /// The config with which `kubectl` and `helm` act as the cluster's administrator.
    pub kubeconfig: PathBuf,
    key: PathBuf,
    port: u16,
    etcd_url: String,
    server: Option<Running>,
    _etcd: Running,
    folder: TempDir,
}

impl Kubernetes {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let port = free_port();
        let url = format!("https://127.0.0.1:{port}");
        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = Command::new("etcd");
        etcd.args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]);
        etcd.args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url]);
        etcd.args(["--initial-cluster", &format!("default={peer_url}")]).current_dir(&folder);
        let etcd = Running::spawn(&mut etcd);
        let [ca, key] = certificate(folder.path(), "server");
        let admin = format!("{ADMIN_TOKEN},admin,admin,system:masters\n");
        fs::write(folder.path().join("tokens.csv"), admin).unwrap();
        let kubeconfig = folder.path().join("kubeconfig");
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{ "name": "test", "cluster": { "server": url, "certificate-authority": ca } }],
            "users": [{ "name": "admin", "user": { "token": ADMIN_TOKEN } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "admin" } }],
        });
        fs::write(&kubeconfig, config.to_string()).unwrap();
        let mut cluster =
            Self { url, ca, kubeconfig, key, port, etcd_url, server: None, _etcd: etcd, folder };
        cluster.start_server();
        let namespaces = ["get", "namespace", "default", "kube-public", "kube-system"];
        wait_for("the first namespaces", || cluster.try_kubectl(&namespaces).code == Some(0));
        cluster
    }

    /// Kills the API server. Its store keeps running.
    pub fn stop_server(&mut self) {
        self.server = None;
    }

    pub fn start_server(&mut self) {
        let fixed = "--bind-address 127.0.0.1 --advertise-address 127.0.0.1 --allow-privileged \
                     --endpoint-reconciler-type none --service-cluster-ip-range 192.0.2.0/24 \
                     --token-auth-file tokens.csv --authorization-mode RBAC \
                     --disable-admission-plugins ServiceAccount";
        let mut command = Command::new("kube-apiserver");
        command.args(fixed.split_whitespace()).current_dir(&self.folder);
        command.args(["--etcd-servers", &self.etcd_url, "--secure-port", &self.port.to_string()]);
        command.args(["--service-account-issuer", &self.url]);
        command.arg("--tls-cert-file").arg(&self.ca).arg("--tls-private-key-file").arg(&self.key);
        command.arg("--service-account-key-file").arg(&self.ca);
        command.arg("--service-account-signing-key-file").arg(&self.key);
        let mut server = Running::spawn(&mut command);
        wait_for("the API server", || {
            assert!(server.is_running(), "the API server has ended");
            std::thread::sleep(std::time::Duration::from_millis(300));
            self.try_kubectl(&["get", "--raw", "/readyz"]).code == Some(0)
        });
        self.server = Some(server);
    }

    /// Returns a command for a client such as `helm`, which can reach only this cluster.
    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", self.folder.path());
        command
    }

    fn try_kubectl(&self, args: &[&str]) -> Finished {
        Running::spawn(self.client("kubectl").args(args)).finish()
    }

    /// Runs `kubectl` with the words of `args`, and returns its output.
    #[track_caller]
    pub fn kubectl(&self, args: &str) -> String {
        self.try_kubectl(&args.split(' ').collect::<Vec<_>>()).exits(0).stdout
    }

    /// Creates objects, and returns them as the server has stored them.
    #[track_caller]
    pub fn create(&self, objects: &[Value]) -> Vec<Value> {
        let path = self.folder.path().join("objects.json");
        fs::write(
            &path,
            json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string(),
        )
        .unwrap();
        let created =
            self.kubectl(&format!("create --validate=false -o json -f {}", path.display()));
        serde_json::Deserializer::from_str(&created).into_iter().map(Result::unwrap).collect()
    }

    /// Creates a service account with the least rights that `taildir` needs. Returns its token.
    pub fn pod_reader_token(&self) -> String {
        self.kubectl("create clusterrole reader --verb list,watch --resource pods");
        self.kubectl("create serviceaccount reader -n kube-system");
        self.kubectl("create clusterrolebinding reader --clusterrole reader --serviceaccount kube-system:reader");
        self.kubectl("create token reader -n kube-system")
    }
}

/// Returns a pod on a node, with one container named `app`.
pub fn pod(node: &str, metadata: &Value) -> Value {
    let spec = json!({ "nodeName": node, "containers": [{ "name": "app", "image": "none" }] });
    json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec })
}

/// Makes the folder in which the kubelet would keep a stored pod's log, and returns the log's path.
pub fn pod_log(root: &Path, pod: &Value) -> PathBuf {
    let metadata = &pod["metadata"];
    let static_id = metadata["annotations"]["kubernetes.io/config.mirror"].as_str();
    let [namespace, name, uid] =
        ["namespace", "name", "uid"].map(|key| metadata[key].as_str().unwrap());
    let folder = root.join(format!("{namespace}_{name}_{}/app", static_id.unwrap_or(uid)));
    fs::create_dir_all(&folder).unwrap();
    folder.join("0.log")
}
