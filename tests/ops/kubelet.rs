//! Stands in for a kubelet and a container runtime. It runs the image's command in the image's files,
//! with the mounts, variables, user and rights that a stored workload asks for. Each pod gets a
//! loopback address in place of a network of its own.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use spoolway::harness::kubernetes::Kubernetes;
use spoolway::harness::{Running, binary, wait_for};

pub const NODE: &str = "node-1";
pub const NAMESPACE: &str = "logging";

pub struct Kubelet<'a> {
    cluster: &'a Kubernetes,
    folder: TempDir,
    /// The first three numbers of each pod's address.
    subnet: String,
    /// The image's entry point and arguments.
    command: Vec<String>,
}

pub struct Pod {
    pub process: Running,
    address: String,
    name: String,
    spec: Value,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn strings(list: &Value) -> Vec<String> {
    items(list).iter().map(|item| text(item).to_owned()).collect()
}

/// Gives a file or folder to root and the pod's `fsGroup`.
fn set_access(path: &Path, spec: &Value, mode: u32) {
    let group = spec["securityContext"]["fsGroup"].as_u64().unwrap_or(0);
    chown(path, Some(0), Some(group.try_into().unwrap())).unwrap();
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

impl<'a> Kubelet<'a> {
    /// Builds the image from the tests' binary, and unpacks it.
    pub fn new(cluster: &'a Kubernetes) -> Self {
        let folder = TempDir::new().unwrap();
        let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/image.sh"));
        let built = Running::spawn(build.arg(binary()).arg(folder.path().join("image"))).finish();
        let mut unpack = Command::new("umoci");
        unpack.args(["unpack", "--image", built.exits(0).stdout.trim(), "bundle"]);
        Running::spawn(unpack.current_dir(&folder)).finish().exits(0);
        let runtime = fs::read(folder.path().join("bundle/config.json")).unwrap();
        let process = &serde_json::from_slice::<Value>(&runtime).unwrap()["process"];
        assert_eq!(process["user"]["uid"], 65532);
        let subnet = format!("127.{}.{}", fastrand::u8(1..), fastrand::u8(..));
        Self { cluster, folder, subnet, command: strings(&process["args"]) }
    }

    /// Returns where a path of the node is kept.
    pub fn host_path(&self, path: &str) -> PathBuf {
        self.folder.path().join(format!("node{path}"))
    }

    /// Starts a pod of a workload, such as `daemonset/logs-edge`, and waits until it is ready.
    pub fn start(&self, workload: &str, name: &str) -> Pod {
        let stored = self.get(workload);
        let spec = stored["spec"]["template"]["spec"].clone();
        let container = &spec["containers"][0];
        let address = self.register(name, &stored["spec"]["serviceName"]);
        let root = self.folder.path().join("bundle/rootfs");
        let mut script = format!("hostname {name}\nmount --bind -o ro {root:?} {root:?}\n");
        for (source, mount) in self.mounts(name, &spec) {
            let target = root.join(&text(&mount["mountPath"])[1..]);
            if source.is_dir() {
                fs::create_dir_all(&target).unwrap();
            } else if !target.exists() {
                fs::write(&target, "").unwrap();
            }
            let access = if mount["readOnly"] == true { "ro" } else { "rw" };
            script += &format!("mount --bind -o {access} {source:?} {target:?}\n");
        }
        assert_eq!(container["securityContext"]["capabilities"], json!({ "drop": ["ALL"] }));
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
        let [user, group] = ["runAsUser", "runAsGroup"].map(|key| &spec["securityContext"][key]);
        let program = &self.command[0];
        script += &format!(
            "exec capsh --chroot={root:?} --drop=all --no-new-privs --groups={group} --gid={group} \
             --uid={user} --shell={program} -- \"$@\""
        );
        let arguments = container.get("args").map_or_else(|| self.command[1..].to_vec(), strings);
        let mut command = Command::new("unshare");
        command.args(["--mount", "--uts", "sh", "-ec", &script, "sh"]).args(arguments);
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("POD_IP", &address);
        let process = Running::spawn(command.envs(self.variables(container)));
        let mut pod = Pod { process, address, name: name.to_owned(), spec };
        pod.process.wait_for_log("is running");
        wait_for("the pod to be ready", || pod.passes("readinessProbe"));
        assert!(pod.passes("livenessProbe"));
        pod
    }

    /// Updates the files of a pod's ConfigMaps and Secrets, and waits for the reload that follows.
    pub fn update(&self, pod: &Pod) {
        let reloads = pod.metric("spoolway_reloads_total");
        for volume in items(&pod.spec["volumes"]) {
            self.volume(&pod.name, &pod.spec, volume);
        }
        wait_for("a reload", || {
            assert_eq!(pod.metric("spoolway_reload_refused"), 0);
            pod.metric("spoolway_reloads_total") > reloads
        });
    }

    fn get(&self, object: &str) -> Value {
        let printed = self.cluster.kubectl(&format!("get -n {NAMESPACE} -o json {object}"));
        serde_json::from_str(&printed).unwrap()
    }

    /// Returns an address for a pod. A StatefulSet's pod also gets the name that DNS would give it.
    fn register(&self, name: &str, service: &Value) -> String {
        let path = self.folder.path().join("hosts");
        let mut hosts = fs::File::options().append(true).create(true).open(path).unwrap();
        let Some(service) = service.as_str() else { return format!("{}.100", self.subnet) };
        assert_eq!(self.get(&format!("service/{service}"))["spec"]["clusterIP"], "None");
        let ordinal: u8 = name.rsplit('-').next().unwrap().parse().unwrap();
        let address = format!("{}.{}", self.subnet, ordinal + 1);
        writeln!(hosts, "{address} {name}.{service}.{NAMESPACE}.svc").unwrap();
        address
    }

    fn secret(&self, name: &Value) -> Vec<(String, String)> {
        let secret = self.get(&format!("secret/{}", text(name)));
        let decode = |value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap());
        let entries = secret["data"].as_object().unwrap().iter();
        entries.map(|(key, value)| (key.clone(), decode(value).unwrap())).collect()
    }

    fn variables(&self, container: &Value) -> Vec<(String, String)> {
        let port = self.cluster.url.rsplit(':').next().unwrap();
        let mut variables = vec![
            ("KUBERNETES_SERVICE_HOST".to_owned(), "127.0.0.1".to_owned()),
            ("KUBERNETES_SERVICE_PORT".to_owned(), port.to_owned()),
        ];
        for source in items(&container["envFrom"]) {
            variables.extend(self.secret(&source["secretRef"]["name"]));
        }
        for variable in items(&container["env"]) {
            assert_eq!(variable["valueFrom"]["fieldRef"]["fieldPath"], "spec.nodeName");
            variables.push((text(&variable["name"]).to_owned(), NODE.to_owned()));
        }
        variables
    }

    /// Returns each of the container's mounts after the folder or file to mount.
    fn mounts(&self, name: &str, spec: &Value) -> Vec<(PathBuf, Value)> {
        let read_only = |path: &str| json!({ "mountPath": path, "readOnly": true });
        let mut mounts = vec![
            ("/proc".into(), read_only("/proc")),
            ("/dev/urandom".into(), read_only("/dev/urandom")),
            (self.folder.path().join("hosts"), read_only("/etc/hosts")),
        ];
        fs::create_dir_all(self.folder.path().join("bundle/rootfs/dev")).unwrap();
        for mount in items(&spec["containers"][0]["volumeMounts"]) {
            let mut volumes = items(&spec["volumes"]).iter();
            // A mount that names no volume names one of the StatefulSet's claims.
            let volume = volumes.find(|volume| volume["name"] == mount["name"]).unwrap_or(mount);
            mounts.push((self.volume(name, spec, volume), mount.clone()));
        }
        if spec["automountServiceAccountToken"] != false {
            let folder = self.folder.path().join(name).join("account");
            fs::create_dir_all(&folder).unwrap();
            let create =
                format!("create token -n {NAMESPACE} {}", text(&spec["serviceAccountName"]));
            fs::write(folder.join("token"), self.cluster.kubectl(&create)).unwrap();
            fs::copy(&self.cluster.ca, folder.join("ca.crt")).unwrap();
            mounts.push((folder, read_only("/var/run/secrets/kubernetes.io/serviceaccount")));
        }
        mounts
    }

    /// Creates or updates a volume, and returns its folder.
    fn volume(&self, pod_name: &str, spec: &Value, volume: &Value) -> PathBuf {
        let folder = match volume["hostPath"]["path"].as_str() {
            Some(path) => self.host_path(path),
            None => self.folder.path().join(pod_name).join(text(&volume["name"])),
        };
        fs::create_dir_all(&folder).unwrap();
        if let Some(source) = volume.get("configMap") {
            let stored = self.get(&format!("configmap/{}", text(&source["name"])));
            let entries = stored["data"].as_object().unwrap().iter();
            let files = entries.map(|(name, content)| (name.clone(), text(content).to_owned()));
            project(&folder, spec, source, files.collect());
        } else if let Some(source) = volume.get("secret") {
            project(&folder, spec, source, self.secret(&source["secretName"]));
        } else if volume.get("hostPath").is_none() {
            set_access(&folder, spec, 0o2775);
        }
        folder
    }
}

/// Replaces a volume's files as the kubelet does: all at once, by renaming the link `..data`.
fn project(folder: &Path, spec: &Value, source: &Value, files: Vec<(String, String)>) {
    let version = format!("..{}", fastrand::u64(..));
    fs::create_dir(folder.join(&version)).unwrap();
    let mode = source["defaultMode"].as_u64().unwrap().try_into().unwrap();
    for (name, content) in files {
        let path = folder.join(&version).join(&name);
        fs::write(&path, content).unwrap();
        set_access(&path, spec, mode);
        if !folder.join(&name).is_symlink() {
            symlink(format!("..data/{name}"), folder.join(name)).unwrap();
        }
    }
    symlink(version, folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
}

impl Pod {
    fn connect(&self, port_name: &str) -> std::io::Result<TcpStream> {
        let mut ports = items(&self.spec["containers"][0]["ports"]).iter();
        let port = &ports.find(|port| port["name"] == port_name).unwrap()["containerPort"];
        TcpStream::connect(format!("{}:{port}", self.address))
    }

    /// Sends a request such as `GET /metrics` to a named port, and returns the whole answer.
    pub fn call(&self, port_name: &str, request: &str, json: &str) -> String {
        let mut stream = self.connect(port_name).unwrap();
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", json.len());
        write!(stream, "{request} HTTP/1.0\r\n{headers}\r\n\r\n{json}").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    pub fn passes(&self, probe: &str) -> bool {
        let probe = &self.spec["containers"][0][probe];
        let Some(get) = probe.get("httpGet") else {
            return self.connect(text(&probe["tcpSocket"]["port"])).is_ok();
        };
        let answer = self.call(text(&get["port"]), &format!("GET {}", text(&get["path"])), "");
        answer.starts_with("HTTP/1.0 200")
    }

    /// Returns the sum of a metric's series whose names and labels start with `prefix`.
    pub fn metric(&self, prefix: &str) -> u64 {
        let page = self.call("admin", "GET /metrics", "");
        let series = page.lines().filter(|line| line.starts_with(prefix));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }
}
