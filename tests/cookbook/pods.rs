//! Container logs.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::{change, log_path, objects_of, recipe, unpacked};
use spoolway::harness::{Running, wait_for};

const POD_LOG: &str = "pods/shop_web-1_123e4567-e89b-12d3-a456-426614174000/app/0.log";

/// In the place of runc: it starts the program, and tells conmon its process.
const RUNTIME: &str = r#"#!/bin/sh
(
  printf '%040000d\n' 7
  printf 'Error: no\n\tat one()\nCaused by: disk\n\tat two()\n' >&2
) &
printf %s $! >"$(dirname "$0")/pid"
"#;

#[test]
#[ignore = "needs conmon, which writes CRI-O's logs"]
fn kubernetes_pods() {
    let site = recipe("Kubernetes pods");
    let log = log_path(&site, POD_LOG);
    let runtime = site.root().join("runtime");
    fs::write(&runtime, RUNTIME).unwrap();
    fs::set_permissions(&runtime, fs::Permissions::from_mode(0o755)).unwrap();
    let mut conmon = Command::new(unpacked("usr/bin/conmon"));
    conmon.args(["--sync", "--api-version=1", "--cid=app", "--cuuid=app", "--name=app"]);
    conmon.arg("--runtime").arg(runtime).arg("--container-pidfile").arg(site.root().join("pid"));
    conmon.arg("--bundle").arg(site.root()).arg("--socket-dir-path").arg(site.root());
    // It misses the exit status of a program that ends before the runtime does.
    Running::spawn(conmon.arg("--log-path").arg(&log)).finish();
    assert!(fs::read_to_string(&log).unwrap().contains(" stdout P "));

    assert!(!site.once().stderr.contains("warning"));
    assert!(site.object_names()[0].starts_with("namespace=shop/day="));
    let mut found: Vec<_> = (objects_of(&site.text()).iter())
        .map(|it| {
            json!([
                it["headers"]["stream"],
                it["headers"]["pod"],
                it["headers"]["container"],
                it["body"]
            ])
        })
        .collect();
    found.sort_by_key(|event| event[0].to_string());
    let trace = "Error: no\n\tat one()\nCaused by: disk\n\tat two()";
    let expected = json!([
        ["stderr", "web-1", "app", trace],
        ["stdout", "web-1", "app", format!("{:040000}", 7)]
    ]);
    assert_eq!(json!(found), expected);
}

#[test]
fn lines_that_a_kill_finds_in_pieces_arrive_whole_and_once() {
    let mut site = recipe("Kubernetes pods");
    change(&mut site, r#"format = "json""#, "roll = { count = 1 }");
    change(&mut site, "multiline =", "# multiline =");
    let mut log = fs::File::create(log_path(&site, POD_LOG)).unwrap();
    let mut write = |stream: &str, text: String| {
        let line = json!({ "log": text, "stream": stream, "time": "2024-03-05T10:00:00Z" });
        writeln!(log, "{line}").unwrap();
    };
    let mut expected = String::new();
    for round in 0..5 {
        let agent = site.daemon();
        write("stdout", format!("whole {round}\n"));
        write("stdout", format!("half {round}"));
        write("stderr", format!("between {round}\n"));
        wait_for("the whole line", || site.text().contains(&format!("whole {round}")));
        agent.kill();
        write("stdout", " and half\n".to_owned());
        expected += &format!("whole {round}\nhalf {round} and half\nbetween {round}\n");
    }
    site.once();
    assert_eq!(site.text(), expected);
}

#[test]
fn a_trial_shows_joined_lines_through_parsers_and_a_script() {
    let mut site = recipe("Kubernetes pods");
    let chain = r#"interceptors = [
        { type = "grok", patterns = '^%{LOGLEVEL:level} %{GREEDYDATA:rest}' },
        { type = "logfmt", field = "rest", output = "headers" },
        { type = "redact", kinds = "ip" },
        { type = "lua", script = 'function process(e) assert(e.headers.to, "no to") return { e, e } end' },
    ]
    multiline ="#;
    change(&mut site, "multiline =", chain);
    let sample = log_path(&site, POD_LOG);
    let time = "2024-03-05T10:00:00Z stdout";
    fs::write(&sample, format!("{time} P INFO to=10.0\n{time} F .0.1\n{time} F WARN a=1\n"))
        .unwrap();
    let tried = Running::spawn(site.command(&["try", "--json"]).arg(sample)).finish().exits(0);
    let reports = objects_of(&tried.stdout);
    let summary = reports
        .iter()
        .map(|it| json!([it["line"], it["headers"]["pod"], it["body"], it["rejected"]["detail"]]));
    let masked = json!([1, "web-1", r#"{"level":"INFO","rest":"to=[ip]"}"#, null]);
    // The script would have hidden something, so the event that it fails on is withheld.
    let failed = json!([3, null, "[withheld]", "script:1: no to"]);
    assert_eq!(summary.collect::<Vec<_>>(), [masked.clone(), masked, failed]);
}
