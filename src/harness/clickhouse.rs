//! ClickHouse's engine behind `tests/tables/clickhouse_server.py`, which can also inject faults.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;

use super::{Running, SPOOLDIR, Site, free_port, http_get, wait_for};

pub struct ClickHouse {
    pub port: u16,
    _process: Running,
    _folder: TempDir,
}

impl ClickHouse {
    pub fn start() -> Self {
        let python = std::env::var("SPOOLWAY_CLICKHOUSE_PYTHON");
        let mut command = Command::new(python.expect("source .ci/setup/clickhouse.sh"));
        let folder = TempDir::new().unwrap();
        let port = free_port();
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tables/clickhouse_server.py"));
        let mut process = Running::spawn(command.arg(port.to_string()).arg(folder.path()));
        wait_for("ClickHouse", || {
            assert!(process.is_running(), "{}", process.log());
            http_get(port, "/ping").0 == 200
        });
        Self { port, _process: process, _folder: folder }
    }

    /// Makes the site's sink `lake` one that writes to this table, with further keys.
    pub fn configure(&self, site: &mut Site, table: &str, keys: &str) {
        site.parts = Some(format!(
            "[sources.records]\n{SPOOLDIR}\nchannels = ['records']\n{}\n[channels.records]\n\
             [sinks.lake]\ntype = 'clickhouse'\nchannel = 'records'\n\
             url = 'http://127.0.0.1:{}'\ntable = '{table}'\n{keys}\n",
            site.source, self.port
        ));
    }

    /// Runs a statement whatever the fault, and returns its rows with tabs between their values.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        self.post("/test", statement)
    }

    /// Sets a fault by its name in the script, and returns how many inserts have met a fault.
    pub fn fault(&self, name: &str) -> u32 {
        self.post("/fault", name).parse().unwrap()
    }

    #[track_caller]
    fn post(&self, path: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        write!(stream, "POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, text) = reply.split_once("\r\n\r\n").unwrap();
        assert!(head.starts_with("HTTP/1.1 200"), "{body}: {text}");
        text.trim_end_matches('\n').to_owned()
    }
}
