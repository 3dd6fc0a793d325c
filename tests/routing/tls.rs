//! The sinks and the avro source over TLS.

use std::path::Path;

use crate::avro::{collector, forwarder};
use crate::hop::{copy_data, status};
use crate::spool_to;
use spoolway::harness::{Site, audit, free_port, metric, records, wait_for};

/// Makes a self-signed certificate for 127.0.0.1, and gives the keys that name it and its key.
fn identity(folder: &Path, name: &str) -> (String, String) {
    let [cert, key] = spoolway::harness::certificate(folder, name);
    (format!("{cert:?}"), format!("cert = {cert:?}, key = {key:?}"))
}

#[test]
#[ignore = "needs openssl"]
fn avro_flows_only_between_ends_that_trust_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let port = free_port();
    let [(server, as_server), (client, as_client)] =
        ["server", "client"].map(|name| identity(folder.path(), name));
    let keys = |tls: String| format!("compression = 'deflate'\ntls = {{ {tls} }}");
    let far = collector(port, &keys(format!("{as_server}, client_ca = {client}")));
    let agent = far.daemon();
    for tls in [
        format!("ca = {server}"),
        format!("ca = {client}, {as_client}"),
        format!("ca = {server}, {as_client}, server_name = 'other.example'"),
    ] {
        forwarder(port, &keys(tls)).run(&["check", "--connect"]).exits(1).says("cannot connect");
    }
    let near = forwarder(port, &keys(format!("ca = {server}, {as_client}")));
    let sent = near.drop_file("a.log", records(0..20_000));
    near.once();
    agent.terminate().exits(0);
    assert!(far.published().concat() == sent);
}

#[test]
#[ignore = "needs openssl"]
fn http_flows_only_to_a_server_that_it_trusts() {
    let folder = tempfile::tempdir().unwrap();
    let port = free_port();
    let [(server, as_server), (client, as_client)] =
        ["server", "client"].map(|name| identity(folder.path(), name));
    let mut far = Site::new();
    far.set_source(&format!(
        "type = 'http'\nlisten = {port}\nformat = 'lines'\ntls = {{ {as_server}, client_ca = {client} }}"
    ));
    let agent = far.daemon();
    let poster = |ca: &str| {
        let tls = format!("tls = {{ ca = {ca}, {as_client} }}");
        let near = spool_to(&format!("type = 'http'\nurl = 'https://127.0.0.1:{port}'\n{tls}"));
        near.drop_file("a.log", records(0..3000));
        near
    };
    let wary = poster(&client);
    wary.start(&["run"]).wait_for_log("certificate");
    poster(&server).once();
    agent.terminate().exits(0);
    assert!(far.published().concat() == records(0..3000));
}

#[test]
#[ignore = "needs openssl"]
fn a_cursor_belongs_to_the_names_in_a_client_certificate() {
    let [folder, later] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let port = free_port();
    let (server, as_server) = identity(folder.path(), "server");
    let clients = [(&folder, "web-1"), (&folder, "web-2"), (&later, "web-1")];
    let clients = clients.map(|(folder, name)| identity(folder.path(), name));
    let pems = clients.each_ref().map(|(cert, _)| std::fs::read(cert.trim_matches('"')).unwrap());
    let trusted = folder.path().join("clients.pem");
    std::fs::write(&trusted, pems.concat()).unwrap();
    let far = collector(port, &format!("tls = {{ {as_server}, client_ca = {trusted:?} }}"));
    let [mut first, impostor, renewed] =
        clients.map(|(_, keys)| forwarder(port, &format!("tls = {{ ca = {server}, {keys} }}")));
    let agent = far.daemon();
    let mut sent = first.drop_file("a.log", records(0..10));
    // A copy under another name would send again what the first has not seen published.
    let admin = first.with_admin();
    let sender = first.daemon();
    wait_for("the first lines to be published", || {
        metric(admin, "spoolway_sink_events_total") == Some(10)
            && !far.text().is_empty()
            && metric(admin, "spoolway_sink_unpublished_events") == Some(0)
    });
    sender.terminate().exits(0);
    copy_data(&first, &impostor);
    sent.extend(impostor.drop_file("b.log", records(10..5000)));
    impostor.once();
    // Had that moved the first one's cursor, it would now be refused, or its lines passed over.
    copy_data(&first, &renewed);
    sent.extend(renewed.drop_file("c.log", records(5000..5010)));
    renewed.once();
    assert_eq!(status(&far)["sources"][0]["senders"].as_array().unwrap().len(), 2);
    agent.terminate().exits(0);
    audit(&sent, &far.published());
}
