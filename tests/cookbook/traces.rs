//! Has real programs print their stack traces, which `multiline = "auto"` must keep whole.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use spoolway::harness::{Running, Site};

use crate::objects_of;

/// Each program prints a form feed after each trace, and ends with one that nothing catches.
const JAVA: &str = r#"class Main {
  static void fail() {
    var error = new IllegalStateException("two\n\nlines", new java.io.IOException("disk\nfull"));
    error.addSuppressed(new Exception("closing\nfailed"));
    throw error;
  }
  public static void main(String[] args) {
    try { fail(); } catch (Exception error) { error.printStackTrace(); }
    System.err.println("\f");
    fail();
  }
}"#;

const PYTHON: &str = r#"import sys, traceback
def chained():
    try:
        try: {}["a"]
        except KeyError: raise ValueError("two\n\nlines")
    except ValueError as error: raise OSError("no") from error
def grouped(): raise ExceptionGroup("many", [ValueError(1), TypeError("a\nb")])
def syntax(): compile("x = (1 +", "a.py", "exec")
def deep(): deep()
def interrupted(): raise KeyboardInterrupt
for fail in (grouped, syntax, deep, interrupted):
    try: fail()
    except BaseException: traceback.print_exc()
    print("\f", file=sys.stderr)
chained()
"#;

const GO: &str = r#"package main
import ("os"; "runtime/debug"; "time")
type till struct{ cash *int }
func (t *till) pay(depth int) int { if depth > 0 { return t.pay(depth - 1) }; return *t.cash }
func main() {
	debug.PrintStack()
	os.Stderr.WriteString("\f\n")
	debug.SetTraceback("system")
	go time.Sleep(time.Hour)
	defer func() { panic("two\nlines") }()
	(&till{}).pay(200)
}"#;

const NODE: &str = r#"const show = (error) => console.error(error, "\n\f");
const chained = () => new TypeError("two\n\nlines", { cause: new Error("disk\nfull") });
show(chained());
show(new AggregateError([new Error("a"), new RangeError("b")], "many"));
try { require("fs").readFileSync("/absent"); } catch (error) { show(error); }
try { require("absent"); } catch (error) { show(error); }
try { require("assert").deepStrictEqual({ a: 1 }, { a: 2 }); } catch (error) { show(error); }
throw chained();
"#;

const RUBY: &str = r#"def chained
  Integer("x")
rescue ArgumentError
  raise IOError, "two\n\nlines"
end
def misspelt = "a".upcse
def deep = deep
%i[misspelt deep].each do |name|
  send(name)
rescue NameError, SystemStackError => error
  warn error.full_message(highlight: false), "\f"
end
chained
"#;

/// Runs the program in `file` with `command`, and returns the traces that it prints.
fn traces_of(command: &[&str], file: &str, program: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(file), program).unwrap();
    let mut run = Command::new(command[0]);
    let printed = Running::spawn(run.args(&command[1..]).arg(file).current_dir(&folder)).finish();
    let traces: Vec<_> =
        printed.stderr.split('\x0c').map(|trace| trace.trim_matches('\n').to_owned()).collect();
    assert!(traces.len() > 1 && traces.iter().all(|trace| trace.contains('\n')), "{traces:?}");
    traces
}

/// Publishes a log, and returns its events. They must be the same if a pod writes the log.
fn events_of(log: &str) -> Vec<String> {
    let pieces = log.lines().map(|line| format!("2024-03-05T10:00:00Z stderr F {line}\n"));
    let [plain, in_pod] =
        [(false, log.to_owned()), (true, pieces.collect())].map(|(is_pod, text)| {
            let mut site = Site::new();
            site.sink = "format = 'json'".into();
            site.set_source(&format!(
                "type = 'taildir'\npaths = 'spool/*'\nmultiline = 'auto'\ncontainer_logs = {is_pod}"
            ));
            site.drop_file("app.log", text);
            site.run(&["run", "--once", "--fail-on-rejected"]).exits(0);
            let events = objects_of(&site.text());
            events
                .iter()
                .map(|event| event["body"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        });
    assert_eq!(plain, in_pod);
    plain
}

fn assert_kept_whole(traces: &[String]) {
    const LOGGED: &str = "2024-03-05 10:00:00 ERROR failed";
    let log = |trace| {
        format!("{LOGGED}\n{trace}\nplain one\nplain two\n{{\"id\":7}}\n{trace}\n{{\"id\":8}}\n")
    };
    let mut events = events_of(&traces.iter().map(log).collect::<String>()).into_iter();
    let mut next = || events.next().unwrap();
    for trace in traces {
        // A crash that the logger did not write is an event of its own.
        match next() {
            alone if alone == LOGGED => assert_eq!(next(), *trace),
            joined => assert_eq!(joined, format!("{LOGGED}\n{trace}")),
        }
        assert_eq!([next(), next()], ["plain one", "plain two"]);
        let record: Value = serde_json::from_str(&next()).unwrap();
        assert_eq!(record, json!({ "id": 7, "stack_trace": trace }));
        assert_eq!(next(), r#"{"id":8}"#);
    }
}

#[test]
#[ignore = "needs Java"]
fn traces_of_java() {
    assert_kept_whole(&traces_of(&["java"], "Main.java", JAVA));
}

#[test]
#[ignore = "needs Python 3.11 or later"]
fn traces_of_python() {
    assert_kept_whole(&traces_of(&["python3"], "main.py", PYTHON));
}

#[test]
#[ignore = "needs Go"]
fn traces_of_go() {
    assert_kept_whole(&traces_of(&["go", "run"], "main.go", GO));
}

#[test]
#[ignore = "needs Node"]
fn traces_of_node() {
    assert_kept_whole(&traces_of(&["node"], "main.js", NODE));
}

#[test]
#[ignore = "needs Ruby"]
fn traces_of_ruby() {
    assert_kept_whole(&traces_of(&["ruby"], "main.rb", RUBY));
}
