//! A real OpenSearch on loopback. It needs root, and `SPOOLWAY_OPENSEARCH` from `.ci/setup/search.sh`.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::net::http_call;
use super::{Running, free_port, http_get, wait_for};

/// The server does not run as root.
const NOBODY: u32 = 65534;

pub struct OpenSearch {
    pub port: u16,
    server: Option<Running>,
    /// A copy of the installation, which may lie in a folder that is closed to other users.
    folder: TempDir,
}

impl OpenSearch {
    pub fn start() -> Self {
        let installed = std::env::var("SPOOLWAY_OPENSEARCH").expect("run .ci/setup/search.sh");
        let folder = TempDir::new().unwrap();
        run(Command::new("cp").args(["-R", &format!("{installed}/.")]).arg(folder.path()));
        let mut search = Self { port: free_port(), server: None, folder };
        let home = search.home();
        for name in ["plugins", "extensions"] {
            fs::create_dir_all(home.join(name)).unwrap();
        }
        let settings = format!(
            "network.host: 127.0.0.1\nhttp.port: {}\ntransport.port: {}\n\
             discovery.type: single-node\nhttp.max_content_length: 1mb\n\
             cluster.routing.allocation.disk.threshold_enabled: false\n",
            search.port,
            free_port()
        );
        fs::write(home.join("config/opensearch.yml"), settings).unwrap();
        run(Command::new("chown").args(["-R", &NOBODY.to_string()]).arg(search.folder.path()));
        search.resume();
        search
    }

    /// Kills the server.
    pub fn halt(&mut self) {
        self.server = None;
    }

    pub fn resume(&mut self) {
        let mut command = Command::new(self.home().join("bin/opensearch"));
        command.env("OPENSEARCH_JAVA_HOME", self.folder.path().join("lib/jvm"));
        command.env("OPENSEARCH_TMPDIR", self.folder.path());
        // A short test is over before the optimising compiler pays off.
        command.env("OPENSEARCH_JAVA_OPTS", "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1");
        let mut server = Running::spawn(command.current_dir(self.home()).uid(NOBODY).gid(NOBODY));
        wait_for("OpenSearch", || {
            assert!(server.is_running(), "OpenSearch has ended");
            http_get(self.port, "/_cluster/health?wait_for_status=yellow&timeout=1s").0 == 200
        });
        self.server = Some(server);
    }

    /// Makes a request that must succeed, and returns its answer.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &str) -> Value {
        let (status, answer) = http_call(self.port, method, path, body);
        assert_eq!(status, 200, "{method} {path}: {answer}");
        serde_json::from_str(&answer).unwrap()
    }

    /// Returns the index and the content of each document in the indexes that match a pattern.
    pub fn documents(&self, indexes: &str) -> Vec<(String, Value)> {
        self.call("POST", &format!("/{indexes}/_refresh"), "");
        let mut page = self.call("GET", &format!("/{indexes}/_search?size=10000&scroll=1m"), "");
        let mut documents = Vec::new();
        while let Some(hits) = page["hits"]["hits"].as_array().filter(|hits| !hits.is_empty()) {
            for hit in hits {
                documents.push((hit["_index"].as_str().unwrap().into(), hit["_source"].clone()));
            }
            let next = serde_json::json!({ "scroll": "1m", "scroll_id": page["_scroll_id"] });
            page = self.call("POST", "/_search/scroll", &next.to_string());
        }
        documents
    }

    fn home(&self) -> PathBuf {
        self.folder.path().join("libexec/opensearch")
    }
}

fn run(command: &mut Command) {
    Running::spawn(command).finish().exits(0);
}
