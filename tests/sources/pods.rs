//! `taildir` with the labels of pods, from a real Kubernetes API server.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use spoolway::harness::kubernetes::{Kubernetes, pod, pod_log};
use spoolway::harness::{Site, wait_for};

const SOURCE: &str = "type = 'taildir'\npaths = 'spool/*/*/*.log*'\ncontainer_logs = true\n";
const APP: &str = "app.kubernetes.io/name";

fn site(cluster: &Kubernetes, keys: &str) -> Site {
    let mut site = Site::new();
    site.sink = format!("path = '%{{label.{APP}}}'\nformat = 'json'\nroll = {{ count = 1 }}");
    let Kubernetes { url, ca, .. } = cluster;
    site.set_source(&format!(
        "{SOURCE}kubernetes = {{ node = 'n1', url = '{url}', token_file = 'token', \
         tls = {{ ca = {ca:?} }}, {keys} }}"
    ));
    site
}

/// Creates a pod on the agent's node, and returns the path of its log.
fn add_pod(cluster: &Kubernetes, site: &Site, metadata: &Value) -> PathBuf {
    pod_log(&site.spool, &cluster.create(&[pod("n1", metadata)])[0])
}

fn named(name: &str, app: &str) -> Value {
    json!({ "name": name, "namespace": "default", "labels": { APP: app } })
}

fn write(log: &Path, line: &str) {
    let mut file = fs::File::options().append(true).create(true).open(log).unwrap();
    file.write_all(format!("2026-03-05T10:00:00Z stdout F {line}\n").as_bytes()).unwrap();
}

/// Returns each published line after its folder, sorted.
fn published(site: &Site) -> Vec<String> {
    let read = |path: PathBuf| {
        let event: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let folder = path.parent().unwrap().file_name().unwrap().display();
        format!("{folder}: {}", event["body"].as_str().unwrap())
    };
    let mut lines: Vec<_> = site.objects().into_iter().map(read).collect();
    lines.sort();
    lines
}

fn wait_for_line(site: &Site, line: &str) {
    wait_for(line, || site.text().contains(line));
}

#[test]
fn mistakes_in_the_table_are_named() {
    for (keys, message) in [
        ("", "`node` is needed"),
        ("node = 'n1', labels = 'app: web'", "expected a selector"),
        ("node = 'n1,a=b'", "expected a node's name"),
        ("node = 'n1', namespaces = 'shop,web'", "expected whole names"),
        ("node = 'n1', exclude_namespaces = ['kube-*']", "expected whole names"),
        ("node = 'n1', token_file = 'token'", "need the key `url`"),
        ("node = 'n1'", "does not run in a pod"),
    ] {
        let site = crate::site_with(&format!("{SOURCE}kubernetes = {{ {keys} }}"));
        assert_ne!(site.run(&["run", "--once"]).says(message).code, Some(0));
    }
    crate::site_with(&format!("{SOURCE}kubernetes.node = 'n1'")).run(&["check"]).exits(0);
}

#[test]
#[ignore = "needs a Kubernetes API server"]
fn pods_are_selected_and_their_lines_get_their_headers() {
    let cluster = Kubernetes::start();
    let mut site = site(&cluster, "exclude_namespaces = 'kube-public', labels = 'tier notin (db)'");
    let token = site.root().join("token");
    let owner = json!({ "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "shop-5d9", "uid": "1", "controller": true });
    let labels = json!({ APP: "web", "pod-template-hash": "5d9" });
    let web = json!({ "name": "w", "labels": labels, "ownerReferences": [owner] });
    let web = add_pod(&cluster, &site, &web);
    let db =
        add_pod(&cluster, &site, &json!({ "name": "d", "labels": { APP: "db", "tier": "db" } }));
    let public = add_pod(&cluster, &site, &json!({ "name": "p", "namespace": "kube-public" }));
    let mut mirror = named("etcd-n1", "static");
    mirror["annotations"] = json!({ "kubernetes.io/config.mirror": "0f".repeat(16) });
    let mirror = add_pod(&cluster, &site, &mirror);
    // This pod claims the id of another, whose lines must keep their own labels.
    let mut impostor = named("x", "impostor");
    let web_id = cluster.kubectl("get pod w -o jsonpath={.metadata.uid}");
    impostor["annotations"] = json!({ "kubernetes.io/config.mirror": web_id });
    add_pod(&cluster, &site, &impostor);
    let unseen = add_pod(&cluster, &site, &named("unseen", "unseen"));
    cluster.kubectl("delete pod unseen --force");
    for (log, line) in
        [(&web, "w1"), (&db, "d1"), (&public, "p1"), (&mirror, "s1"), (&unseen, "u1")]
    {
        write(log, line);
    }
    write(&public.with_file_name("other.log"), "p2");

    fs::write(&token, "wrong").unwrap();
    site.run(&["check", "--connect"]).exits(1).says("401");
    assert_ne!(site.run(&["run", "--once"]).says("`list` and `watch`").code, Some(0));
    assert_eq!(site.text(), "");
    fs::write(&token, cluster.pod_reader_token()).unwrap();
    site.run(&["check", "--connect"]).exits(0);
    let parts = site.parts.clone().unwrap();
    site.parts = Some(parts.replace("'n1'", "'misspelt'"));
    // A static pod would be awaited for minutes, if the misspelt name had not been noticed.
    assert_ne!(site.run(&["run", "--once"]).says("no pod on the node").code, Some(0));
    site.parts = Some(parts.clone());
    site.run(&["run", "--once"]);
    assert_eq!(published(&site), ["static: s1", "web: w1"]);
    assert_eq!(site.rejected_bodies(), b"u1\n");
    let event: Value = serde_json::from_str(site.text().lines().last().unwrap()).unwrap();
    let names = ["node", "owner_kind", "owner", "deployment", "label.pod-template-hash", "pod"];
    let headers = names.map(|name| &event["headers"][name]);
    assert_eq!(json!(headers), json!(["n1", "ReplicaSet", "shop-5d9", "shop", "5d9", "w"]));

    cluster.kubectl("label pod d tier-");
    write(&db, "d2");
    site.once();
    assert_eq!(published(&site), ["db: d2", "static: s1", "web: w1"]);

    site.parts = Some(parts.replace(&format!("%{{label.{APP}}}"), "%{pod}"));
    site.run(&["replay", "--sink", "lake"]).exits(0);
    assert_eq!(published(&site), ["db: d2", "static: s1", "unseen: u1", "web: w1"]);
}

#[test]
#[ignore = "needs a Kubernetes API server"]
fn labels_outlast_a_pod_a_kill_and_the_api_server() {
    let mut cluster = Kubernetes::start();
    let site = site(&cluster, "namespaces = 'default'");
    fs::write(site.root().join("token"), cluster.pod_reader_token()).unwrap();
    let mut agent = site.daemon();
    let old = add_pod(&cluster, &site, &named("a", "old"));
    write(&old, "line 1");
    wait_for_line(&site, "line 1");

    // A StatefulSet gives a new pod the name of the one that it replaces.
    cluster.kubectl("delete pod a --force");
    let new = add_pod(&cluster, &site, &named("a", "new"));
    write(&new, "line 2");
    wait_for_line(&site, "line 2");
    write(&old, "line 3");
    wait_for_line(&site, "line 3");
    agent.kill();

    let unseen = add_pod(&cluster, &site, &named("b", "late"));
    cluster.stop_server();
    fs::rename(&old, old.with_extension("log.20260305-100000")).unwrap();
    write(&unseen, "line 4");
    write(&old, "line 5");
    agent = site.daemon();
    agent.wait_for_log("cannot watch the pods");
    wait_for_line(&site, "line 5");
    assert!(!site.text().contains("line 4"));
    // The kubelet may remove a log before its pod is known.
    fs::remove_file(&unseen).unwrap();
    cluster.start_server();
    wait_for_line(&site, "line 4");

    // This time the outage breaks a watch, which the new server cannot resume.
    cluster.stop_server();
    write(&new, "line 6");
    wait_for_line(&site, "line 6");
    cluster.start_server();
    write(&add_pod(&cluster, &site, &named("c", "last")), "line 7");
    wait_for_line(&site, "line 7");
    agent.terminate().exits(0);
    let expected =
        [("last", 7), ("late", 4), ("new", 2), ("new", 6), ("old", 1), ("old", 3), ("old", 5)];
    assert_eq!(published(&site), expected.map(|(app, line)| format!("{app}: line {line}")));
    assert_eq!(site.rejected(), b"");
}
