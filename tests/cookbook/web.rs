//! nginx and Apache.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::{change, log_path, objects_of, recipe, unpacked};
use spoolway::harness::{Running, Site, free_port, wait_for};

const AGENT: &str = "say \"hé\" \\";

fn get(target: &str) -> String {
    format!("GET {target} HTTP/1.0\r\nUser-Agent: {AGENT}\r\nCookie: sid=1\r\n\r\n")
}

/// Sends each request, and stops the server once it has logged them all.
fn serve(mut server: Command, port: u16, log: &Path, requests: &[String]) {
    let server = Running::spawn(&mut server);
    for request in requests {
        let mut stream = None;
        wait_for("the server", || {
            stream = TcpStream::connect(("127.0.0.1", port)).ok();
            stream.is_some()
        });
        let mut stream = stream.unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    wait_for("its log", || fs::read_to_string(log).unwrap().lines().count() == requests.len());
    server.kill();
}

/// `format` is the text of a `log_format`, after its name. `further` has more directives.
pub fn nginx(site: &Site, log: &str, format: Option<&str>, further: &str, requests: &[String]) {
    let port = free_port();
    let log = log_path(site, log);
    let conf = site.root().join("nginx.conf");
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path tmp;"));
    let (own, name) =
        format.map_or((String::new(), "combined"), |it| (format!("log_format own {it};"), "own"));
    let text = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ {} {further} {own} access_log {log:?} {name};
                 server {{ listen 127.0.0.1:{port}; location / {{ return 200 hello; }}
                           location /files/ {{ root .; }} }} }}",
        temporary.concat()
    );
    fs::write(&conf, text).unwrap();
    let mut command = Command::new(unpacked("usr/sbin/nginx"));
    command.env("TZ", "CST-8").args(["-e", "stderr", "-p"]).arg(site.root()).arg("-c").arg(conf);
    serve(command, port, &log, requests);
}

pub fn apache(site: &Site, format: &str, further: &str, requests: &[String]) {
    let port = free_port();
    let log = log_path(site, "nginx/access.log");
    let conf = site.root().join("httpd.conf");
    let modules = unpacked("usr/lib/apache2/modules");
    let load =
        |name: &str| format!("LoadModule {name}_module {}/mod_{name}.so\n", modules.display());
    let text = [
        "mpm_prefork",
        "authz_core",
        "authz_user",
        "authn_core",
        "authn_anon",
        "auth_basic",
        "alias",
    ]
    .map(load)
    .concat()
        + &format!(
            "Listen 127.0.0.1:{port}\nServerName shop\nPidFile httpd.pid\nErrorLog error.log\n\
             DefaultRuntimeDir .\nUser nobody\nGroup nogroup\n{further}\n\
             CustomLog {log:?} \"{format}\"\n"
        );
    fs::write(&conf, text).unwrap();
    let mut command = Command::new(unpacked("usr/sbin/apache2"));
    command.env("TZ", "CST-8").args(["-X", "-d"]).arg(site.root()).arg("-f").arg(conf);
    serve(command, port, &log, requests);
}

/// Publishes, and has DuckDB read the table.
fn rows(site: &Site) -> Vec<Value> {
    site.run(&["run", "--once", "--fail-on-rejected"]).exits(0);
    let query = format!(
        "SELECT remote_addr, request_method, request_uri, status, http_user_agent,
                abs(epoch(time) - epoch(now())) < 600 FROM read_parquet('{}/day=*/*')",
        site.out.display()
    );
    let python = std::env::var_os("SPOOLWAY_PYTHON").expect("source .ci/setup/formats.sh first");
    let reader = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/read.py");
    let read = Running::spawn(Command::new(python).args([reader, "duckdb", &query])).finish();
    objects_of(&read.exits(0).stdout)
}

fn usual_requests() -> [String; 3] {
    [get("/a?b=\"c\""), get("/healthz"), "\x16\x03 no request\r\n\r\n".to_owned()]
}

fn usual_rows(status: u16) -> [Value; 2] {
    [
        json!(["127.0.0.1", "GET", "/a?b=\"c\"", status, AGENT, true]),
        json!(["127.0.0.1", null, null, 400, null, true]),
    ]
}

#[test]
#[ignore = "needs nginx and DuckDB"]
fn nginx_to_parquet() {
    let site = recipe("nginx to Parquet");
    nginx(&site, "nginx/access.log", None, "", &usual_requests());
    assert_eq!(rows(&site), usual_rows(200));
}

#[test]
#[ignore = "needs Apache and DuckDB"]
fn apache_to_parquet() {
    let mut site = recipe("nginx to Parquet");
    change(&mut site, r#"type = "nginx""#, r#"type = "apache""#);
    apache(
        &site,
        r#"%h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\""#,
        "Redirect 204 /",
        &usual_requests(),
    );
    assert_eq!(rows(&site), usual_rows(204));
}

/// The one line of the log, as `spoolway try` shows it parsed.
fn tried(mut site: Site, kind: &str, format: &str) -> Value {
    change(&mut site, r#"type = "nginx""#, &format!("type = '{kind}', format = '{format}'"));
    let mut command = site.command(&["try", "--json", "--fail-on-rejected"]);
    let report = Running::spawn(command.arg(site.spool.join("nginx/access.log"))).finish().exits(0);
    serde_json::from_str(objects_of(&report.stdout)[0]["body"].as_str().unwrap()).unwrap()
}

#[test]
#[ignore = "needs nginx and Apache"]
fn a_format_can_be_pasted_from_the_servers_config() {
    let site = recipe("nginx to Parquet");
    let format =
        r#"$msec ${remote_addr}:$remote_port "$request" $status $request_time $upstream_addr"#;
    nginx(&site, "nginx/access.log", Some(&format!("'{format}'")), "", &[get("/a")]);
    let line = tried(site, "nginx", format);
    assert!(line["remote_port"].is_u64() && line["request_time"].is_f64(), "{line}");
    assert!(line["time"].is_string() && line["upstream_addr"].is_null(), "{line}");

    let site = recipe("nginx to Parquet");
    let format =
        r#"%v %A %p %P %a %t %m %U \"%q\" %H %s %B %I %O %T %{ms}T %D %f %{sid}C %{Server}o %{X}e"#;
    apache(&site, format, "Redirect 204 /", &[get("/a?b")]);
    let line = tried(site, "apache", format);
    let texts =
        ["server_name", "server_addr", "uri", "query_string", "cookie_sid", "request_method"];
    assert_eq!(texts.map(|it| &line[it]), ["shop", "127.0.0.1", "/a", "?b", "1", "GET"]);
    for number in
        ["server_port", "pid", "request_length", "bytes_sent", "request_time_ms", "request_time_us"]
    {
        assert!(line[number].is_u64(), "{number} in {line}");
    }
}

#[test]
#[ignore = "needs nginx"]
fn json_without_private_data() {
    let site = recipe("JSON without private data");
    let format = r#"escape=json '{"time":"$time_iso8601","ts_us":1766620740123456,"uri":"$request_uri",'
        '"card":$arg_card,"client":{"ip":"$remote_addr","cookie":"$http_cookie"}}'"#;
    let private = "to=\"bob%40example.com\"&password=hunter2";
    // Without a card, nginx writes a line that is not JSON.
    let requests =
        [get(&format!("/?{private}&card=4111111111111111")), get(&format!("/?{private}"))];
    nginx(&site, "api/requests.log", Some(format), "", &requests);
    site.once();
    let mut lines = objects_of(&site.text());
    lines[0].as_object_mut().unwrap().remove("time").unwrap();
    let uri = "/?to=\"[email]\"&password=[redacted]&card=[card]";
    let expected = json!({ "ts_us": 1766620740123456u64, "uri": uri, "card": "[card]", "client": { "ip": "[ip]" } });
    assert_eq!(lines, [expected]);
    let rejected = String::from_utf8(site.rejected()).unwrap();
    assert!(rejected.contains("not_json") && rejected.contains("[withheld]"), "{rejected}");
    assert!(!["bob", "hunter2", "127.0.0.1"].iter().any(|it| rejected.contains(it)), "{rejected}");
}

#[test]
#[ignore = "needs nginx"]
fn an_event_for_each_item() {
    let site = recipe("An event for each item");
    nginx(
        &site,
        "nginx/access.log",
        None,
        "",
        &[get("/seen?item=7&item=9"), get("/other"), get("/seen?")],
    );
    site.once();
    let found: Vec<_> =
        objects_of(&site.text()).iter().map(|it| json!([it["item"], it["request_uri"]])).collect();
    assert_eq!(json!(found), json!([[7, null], [9, null], [null, "/other"]]));
}
