//! Installs the Helm chart into a real API server with the values of docs/guides/kubernetes.md, and
//! runs its pods from the image.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::kubelet::{Kubelet, NAMESPACE, NODE, Pod};
use spoolway::harness::kubernetes::{Kubernetes, pod, pod_log};
use spoolway::harness::{Finished, Minio, Running, audit, certificate, wait_for};

const PAGE: &str = include_str!("../../docs/guides/kubernetes.md");
const EDGES: &str = "daemonset/logs-edge";
const COLLECTORS: &str = "statefulset/logs-collector";
const TLS: &str = "tls.enabled=true,tls.serverName=127.0.0.1,edge.secret=tls,collector.secret=tls";

/// Installs or upgrades the release with the page's first `examples` blocks of values, and then
/// with `settings`.
fn helm(cluster: &Kubernetes, examples: usize, settings: &str) -> Finished {
    let folder = TempDir::new().unwrap();
    let mut helm = cluster.client("helm");
    helm.args(["-n", NAMESPACE, "upgrade", "--install", "logs"]);
    helm.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/chart"));
    for (index, block) in PAGE.split("```yaml\n").skip(1).take(examples).enumerate() {
        let path = folder.path().join(index.to_string());
        fs::write(&path, block.split_once("```").unwrap().0).unwrap();
        helm.arg("-f").arg(path);
    }
    helm.args(["--set-literal", "listenAddress=${env:POD_IP}", "--set", settings]);
    Running::spawn(&mut helm).finish()
}

/// Creates the namespace, and the Secrets `store` and `tls`.
fn prepare(cluster: &Kubernetes, minio: &Minio) {
    cluster.kubectl(&format!("create namespace {NAMESPACE}"));
    let store = &Minio::store_key(minio.port).parse::<toml::Table>().unwrap()["store"];
    let variables = json!({
        "AWS_ENDPOINT_URL": store["endpoint"],
        "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": store["access_key_id"],
        "AWS_SECRET_ACCESS_KEY": store["secret_access_key"],
    });
    let folder = TempDir::new().unwrap();
    let [cert, key] = certificate(folder.path(), "fleet").map(|it| fs::read_to_string(it).unwrap());
    let files = json!({ "tls.crt": cert, "tls.key": key, "ca.crt": cert });
    cluster.create(&[("store", variables), ("tls", files)].map(|(name, data)| {
        let metadata = json!({ "name": name, "namespace": NAMESPACE });
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data })
    }));
}

/// A pod's log, with numbered lines.
struct Log {
    path: PathBuf,
    lines: usize,
}

impl Log {
    fn write(&mut self, lines: usize) {
        let numbers = self.lines..self.lines + lines;
        let text = numbers.map(|number| format!("2026-03-05T10:00:00Z stdout F {number}\n"));
        let mut file = fs::File::options().append(true).create(true).open(&self.path).unwrap();
        file.write_all(text.collect::<String>().as_bytes()).unwrap();
        self.lines += lines;
    }

    /// Writes some lines, and waits until the edge has passed them and all earlier ones on.
    fn ship(&mut self, edge: &Pod) {
        let read = edge.metric("spoolway_source_events_total");
        self.write(100);
        wait_for("the edge to catch up", || {
            edge.metric("spoolway_source_events_total") >= read + 100
                && edge.metric("spoolway_source_unread_bytes") == 0
                && edge.metric("spoolway_sink_lag_events") == 0
        });
    }
}

/// Returns the JSON lines of the objects whose keys start with `prefix`.
fn stored(minio: &Minio, prefix: &str) -> Vec<Value> {
    let mut lines = Vec::new();
    for (key, object) in minio.objects().iter().filter(|(key, _)| key.starts_with(prefix)) {
        assert!(key.ends_with(".jsonl.zst"), "{key}");
        let text = zstd::decode_all(object.as_slice()).unwrap();
        lines.extend(serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap));
    }
    lines
}

#[test]
#[ignore = "needs root, a Kubernetes API server, Helm, umoci and MinIO"]
fn the_charts_pods_ship_each_line_once_through_kills_and_upgrades() {
    let cluster = Kubernetes::start();
    let minio = Minio::start();
    let kubelet = Kubelet::new(&cluster);
    prepare(&cluster, &minio);
    for mistake in [
        "image=",
        "url=",
        "url=/lake",
        "url=file:///lake",
        "collector.replicas=0",
        "tls.enabled=true",
    ] {
        helm(&cluster, 1, mistake).exits(1).says("execution error");
    }
    helm(&cluster, 1, "collector.otlp=true").exits(0);
    let shop = pod(NODE, &json!({ "name": "shop", "labels": { "app": "shop" } }));
    let path = pod_log(&kubelet.host_path("/var/log/pods"), &cluster.create(&[shop])[0]);
    let mut log = Log { path, lines: 0 };
    let first = kubelet.start(COLLECTORS, "logs-collector-0");
    let second = kubelet.start(COLLECTORS, "logs-collector-1");
    let edge = kubelet.start(EDGES, "logs-edge-a");
    log.ship(&edge);
    let record = json!({ "body": { "stringValue": "paid" } });
    let request = json!({ "resourceLogs": [{ "scopeLogs": [{ "logRecords": [record] }] }] });
    assert!(first.call("otlp-http", "POST /v1/logs", &request.to_string()).contains("200 OK"));

    // An edge and a collector die while lines are on their way, and new pods take their place.
    log.write(50_000);
    wait_for("the first lines", || edge.metric("spoolway_sink_events_total") > 100);
    first.process.kill();
    edge.process.kill();
    let first = kubelet.start(COLLECTORS, "logs-collector-0");
    let edge = kubelet.start(EDGES, "logs-edge-b");
    log.ship(&edge);
    assert!(second.call("admin", "GET /status", "").contains(&format!("{NODE}/collectors")));

    // One collector is taken away. The other pods learn of that and of new values by a reload.
    helm(&cluster, 2, "collector.replicas=1").exits(0);
    second.process.terminate().exits(0);
    log.write(100);
    kubelet.update(&edge);
    kubelet.update(&first);
    log.ship(&edge);

    // TLS adds a volume, and so replaces the pods. A certificate makes the edge a new sender, so the
    // collector stops first, and tells the edge that all is published.
    helm(&cluster, 2, &format!("collector.replicas=1,{TLS}")).exits(0);
    first.process.terminate().exits(0);
    wait_for("the edge to hear that", || edge.metric("spoolway_sink_unpublished_events") == 0);
    edge.process.terminate().exits(0);
    let first = kubelet.start(COLLECTORS, "logs-collector-0");
    let edge = kubelet.start(EDGES, "logs-edge-c");
    log.ship(&edge);
    assert_eq!(first.metric("spoolway_source_errors_total"), 0, "a probe counts as an error");
    edge.process.terminate().exits(0);
    first.process.terminate().exits(0);

    let events = stored(&minio, "cluster-1/pods/");
    let bodies = events.iter().map(|event| format!("{}\n", event["body"].as_str().unwrap()));
    let sent: Vec<_> = (0..log.lines).map(|number| format!("{number}\n")).collect();
    audit(sent.concat().as_bytes(), &[bodies.collect::<String>().into_bytes()]);
    assert!(!stored(&minio, "cluster-1/pods/namespace=default/day=2026-03-05/").is_empty());
    assert!(stored(&minio, "cluster-1/pods/app=shop/day=2026-03-05/").len() >= 200);
    let records = stored(&minio, "cluster-1/otlp/");
    assert_eq!(records.iter().map(|record| &record["body"]).collect::<Vec<_>>(), ["paid"]);
}
