//! `taildir` with pod labels beside vlagent, on 100 pod logs that grow and rotate.
//!
//! Spoolway writes JSON in zstd and syncs it. vlagent sends its own zstd format to a server that
//! discards it, so only its count of lines is checked. Source `.ci/tools.sh` and
//! `.ci/setup/kubernetes.sh` first, and put vlagent on the PATH:
//! `go install github.com/VictoriaMetrics/VictoriaLogs/app/vlagent@v1.52.2`.

mod support;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use spoolway::harness::kubernetes::{Kubernetes, pod, pod_log};
use spoolway::harness::{Running, Site, audit, free_port, metric, records, wait_for};
use support::{Measured, children_cpu_seconds, setting};

const PODS: u64 = 100;
const LINES_PER_WRITE: u64 = 100;
/// Each pod writes once in this time.
const WRITE_EVERY: Duration = Duration::from_millis(100);
const WRITES_PER_FILE: u64 = 30;

fn main() {
    let lines = setting("LINES", 1_000_000).next_multiple_of(PODS * LINES_PER_WRITE);
    let cluster = Kubernetes::start();
    let pods = create_pods(&cluster);
    let theirs = vlagent(&cluster, &pods, lines);
    let ours = spoolway(&cluster, &pods, lines);
    let per_cpu_second = |it: Measured| lines as f64 / it.cpu_seconds;
    let ratio = theirs.cpu_seconds / ours.cpu_seconds;
    Measured::print_heading();
    theirs.print("vlagent", lines, &format!("{:.0} a CPU second", per_cpu_second(theirs)));
    let compared = format!("{:.0} a CPU second, {ratio:.1} x as many", per_cpu_second(ours));
    ours.print("Spoolway", lines, &compared);
}

/// vlagent also needs the node, and the id of each container.
fn create_pods(cluster: &Kubernetes) -> Vec<Value> {
    cluster.create(&[json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "n1" } })]);
    let labels = json!({ "app": "shop", "tier": "web", "pod-template-hash": "5d9c7b6f4" });
    let new = |number| pod("n1", &json!({ "name": format!("shop-{number}"), "labels": labels }));
    let mut pods = cluster.create(&Vec::from_iter((0..PODS).map(new)));
    for (number, pod) in pods.iter_mut().enumerate() {
        let id = format!("containerd://{number:064}");
        pod["status"]["containerStatuses"] = json!([{ "name": "app", "containerID": id }]);
    }
    let mut list = tempfile::NamedTempFile::new().unwrap();
    write!(list, "{}", json!({ "apiVersion": "v1", "kind": "List", "items": pods })).unwrap();
    let path = list.path().display();
    cluster.kubectl(&format!("replace --validate=false --subresource status -f {path}"));
    pods
}

fn create_logs(root: &Path, pods: &[Value]) -> Vec<PathBuf> {
    let logs: Vec<_> = pods.iter().map(|pod| pod_log(root, pod)).collect();
    logs.iter().for_each(|log| fs::write(log, "").unwrap());
    logs
}

fn spoolway(cluster: &Kubernetes, pods: &[Value], lines: u64) -> Measured {
    let mut site = Site::new();
    let admin = site.with_admin();
    let logs = create_logs(&site.spool, pods);
    fs::write(site.root().join("token"), cluster.pod_reader_token()).unwrap();
    site.sink = "path = '%{label.app}'\nformat = 'json'\ncompression = 'zstd'".into();
    let Kubernetes { url, ca, .. } = cluster;
    site.set_source(&format!(
        "type = 'taildir'\npaths = 'spool/*/*/*.log*'\ncontainer_logs = true\n\
         kubernetes = {{ node = 'n1', url = '{url}', token_file = 'token', tls.ca = {ca:?} }}"
    ));
    let measured =
        feed(site.daemon(), &logs, lines, || metric(admin, "spoolway_source_events_total"));
    let mut bodies = Vec::new();
    for object in site.published() {
        let text = zstd::decode_all(&object[..]).unwrap();
        for event in serde_json::Deserializer::from_slice(&text).into_iter::<Value>() {
            writeln!(bodies, "{}", event.unwrap()["body"].as_str().unwrap()).unwrap();
        }
    }
    audit(&records(0..lines), &[bodies]);
    measured
}

fn vlagent(cluster: &Kubernetes, pods: &[Value], lines: u64) -> Measured {
    let folder = tempfile::tempdir().unwrap();
    let logs = create_logs(folder.path(), pods);
    for (number, log) in logs.iter().enumerate() {
        let link = folder.path().join(format!("shop-{number}_default_app-{number:064}.log"));
        std::os::unix::fs::symlink(log, link).unwrap();
    }
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let receiver = listener.local_addr().unwrap();
    let discard = axum::Router::new().fallback(|_: bytes::Bytes| async {});
    let discard = discard.layer(axum::extract::DefaultBodyLimit::disable());
    runtime.spawn(axum::serve(listener, discard).into_future());
    let admin = free_port();
    let mut command = cluster.client("vlagent");
    command.current_dir(&folder).args([
        "-kubernetesCollector".to_owned(),
        format!("-kubernetesCollector.logsPath={}", folder.path().display()),
        format!("-httpListenAddr=127.0.0.1:{admin}"),
        format!("-remoteWrite.url=http://{receiver}/insert/native"),
    ]);
    let mut agent = Running::spawn(&mut command);
    agent.wait_for_log("started Kubernetes log collector");
    feed(agent, &logs, lines, || metric(admin, "vl_rows_ingested_total"))
}

/// Writes and rotates the logs as a kubelet does, waits until the agent has counted every line, and
/// stops it. The CPU time is that of the agent's whole life.
fn feed(agent: Running, logs: &[PathBuf], lines: u64, count: impl Fn() -> Option<u64>) -> Measured {
    let cpu_before = children_cpu_seconds();
    let began = Instant::now();
    let mut measured = Measured::default();
    let mut next_line = 0;
    for round in 0..lines / (PODS * LINES_PER_WRITE) {
        for (number, log) in (0..).zip(logs) {
            if round > 0 && (round + number) % WRITES_PER_FILE == 0 {
                fs::rename(log, log.with_extension(format!("log.20260305-{round:06}"))).unwrap();
            }
            let mut text = Vec::new();
            let now = jiff::Timestamp::now();
            for line in
                records(next_line..next_line + LINES_PER_WRITE).split_inclusive(|it| *it == b'\n')
            {
                write!(text, "{now:.9} stdout F ").unwrap();
                text.extend(line);
            }
            next_line += LINES_PER_WRITE;
            fs::File::options()
                .append(true)
                .create(true)
                .open(log)
                .unwrap()
                .write_all(&text)
                .unwrap();
        }
        measured.sample(&agent);
        std::thread::sleep((WRITE_EVERY * (round as u32 + 1)).saturating_sub(began.elapsed()));
    }
    // The count is asked for seldom, since answering takes the agent's CPU time too.
    let mut counted = None;
    wait_for("the count to stand still", || {
        std::thread::sleep(Duration::from_secs(2));
        let before = std::mem::replace(&mut counted, count());
        counted >= Some(lines) || counted == before
    });
    if counted != Some(lines) {
        println!("The agent counted {counted:?} of {lines} lines.");
    }
    measured.sample(&agent);
    agent.terminate().exits(0);
    measured.seconds = began.elapsed().as_secs_f64();
    measured.cpu_seconds = children_cpu_seconds() - cpu_before;
    measured
}
