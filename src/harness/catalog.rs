//! A real REST catalog, and a proxy in front of it that requires a login and can mishandle commits.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tempfile::TempDir;

use super::engines::{OLD, rows_of, start};
use super::{Running, free_port, http_get, java, wait_for};

const PYICEBERG: &str = "SPOOLWAY_ICEBERG_PYTHON";
/// The number of requests after which a token of the proxy expires.
const TOKEN_USES: u32 = 25;

pub struct Catalog {
    pub url: String,
    pub folder: TempDir,
    /// The store's properties for pyiceberg, as JSON.
    pub store: String,
    pub port: u16,
    _process: Running,
}

#[derive(Default)]
pub struct Faults {
    /// Whether the proxy keeps every commit from reaching the catalog.
    pub is_refusing: bool,
    /// Whether the proxy takes turns at losing a commit's reply and delivering a commit late.
    pub is_faulty: bool,
    pub lost_replies: u32,
    pub late_requests: u32,
    commits: u32,
    requests: u32,
    held: Option<Vec<u8>>,
}

impl Catalog {
    /// Starts a catalog. Its tables lie in `warehouse`, or else in the catalog's own temporary
    /// folder.
    pub fn start(warehouse: Option<&str>) -> Self {
        Self::start_in(TempDir::new().unwrap(), warehouse)
    }

    /// Starts a catalog that works in `folder`, and carries on from a database `db` that is there.
    pub fn start_in(folder: TempDir, warehouse: Option<&str>) -> Self {
        let port = free_port();
        let home = folder.path().display();
        let mut command = java("iceberg", folder.path());
        command.current_dir(&folder).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=off");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tables/Catalog.java"));
        let warehouse = warehouse.map_or(format!("file://{home}/warehouse"), str::to_owned);
        let mut process =
            Running::spawn(command.args([port.to_string(), format!("{home}/db"), warehouse]));
        wait_for("the catalog", || {
            assert!(process.is_running());
            http_get(port, "/v1/config").0 == 200
        });
        let url = format!("http://127.0.0.1:{port}");
        Self { url, folder, store: "{}".into(), port, _process: process }
    }

    /// Runs Python code, and returns the rows that it scans, queries or shows; see `read.py`.
    #[track_caller]
    pub fn python(&self, code: &str) -> Vec<Value> {
        let env = [("ICEBERG_STORE", self.store.clone())];
        let found = rows_of(start(PYICEBERG, &["iceberg", &self.url, code], &env));
        found.into_iter().map(|(_, rows)| rows).collect()
    }

    pub fn spark(&self, statements: &[&str]) -> Running {
        start(OLD, &[&["spark"], statements].concat(), &[("ICEBERG_URL", self.url.clone())])
    }

    /// Sends a request that must succeed, and returns the answer.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: &Value) -> Value {
        let body = body.to_string();
        let request =
            format!("{method} {path} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        let reply = String::from_utf8(forward(self.port, request.as_bytes()).unwrap()).unwrap();
        assert!(reply.starts_with("HTTP/1.1 20"), "{reply}");
        reply.split_once("\r\n\r\n").unwrap().1.parse().unwrap_or_default()
    }

    /// Starts a proxy that replaces a text in each answer by another of the same length, and
    /// returns its URL.
    pub fn rewriting_proxy(&self, from: &'static str, to: &'static str) -> String {
        let port = self.port;
        listen(move |mut client| {
            let (head, body) = read_request(&client)?;
            let reply = forward(port, &[head.as_bytes(), &body].concat())?;
            client.write_all(String::from_utf8_lossy(&reply).replace(from, to).as_bytes())
        })
    }

    /// Starts the proxy, and returns its URL and its faults. The proxy grants tokens for the secret
    /// "word".
    pub fn proxy(&self) -> (String, Arc<Mutex<Faults>>) {
        let port = self.port;
        let faults = Arc::<Mutex<Faults>>::default();
        let shared = faults.clone();
        (listen(move |client| serve(client, port, &shared)), faults)
    }
}

/// Serves each connection to a new port on a thread of its own, and returns the port's URL.
fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            // Errors are ignored, since the client may be killed at any point.
            std::thread::spawn(move || serve(client).ok());
        }
    });
    url
}

/// Reads a request, and returns its head and its body. The head asks to close the connection.
fn read_request(client: &TcpStream) -> io::Result<(String, Vec<u8>)> {
    let mut reader = BufReader::new(client);
    let mut head = String::new();
    while reader.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((head.replacen("\r\n", "\r\nconnection: close\r\n", 1), body))
}

fn serve(client: TcpStream, port: u16, faults: &Mutex<Faults>) -> io::Result<()> {
    let (head, body) = read_request(&client)?;
    let request = [head.as_bytes(), &body].concat();
    let answer = |status: u16, body: &str| {
        let len = body.len();
        write!(
            &client,
            "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {len}\r\n\r\n{body}"
        )
    };

    let mut state = faults.lock().unwrap();
    let token = format!("token-{}", state.requests / TOKEN_USES);
    if head.starts_with("POST /v1/oauth/tokens ") {
        return if String::from_utf8_lossy(&body).contains("&client_secret=word&") {
            answer(200, &format!(r#"{{"access_token":"{token}"}}"#))
        } else {
            answer(401, r#"{"error":"invalid_client"}"#)
        };
    } else if !head.contains(&format!("Bearer {token}\r")) {
        return answer(401, r#"{"error":{"message":"not this token"}}"#);
    }
    state.requests += 1;
    let is_commit = head.starts_with("POST /v1/namespaces/shop/tables/");
    state.commits += u32::from(is_commit);
    let turn = if is_commit && state.is_faulty { state.commits % 4 } else { 0 };
    if is_commit && state.is_refusing {
        return answer(503, "");
    } else if turn == 1 {
        state.held = Some(request);
        return answer(504, "");
    }
    // The worst moment for a late request is between a load and the commit that builds on it.
    let late = state.held.take_if(|_| is_commit);
    state.late_requests += u32::from(late.is_some());
    drop(state);
    late.map(|request| forward(port, &request)).transpose()?;
    let reply = forward(port, &request)?;
    if turn == 3 {
        faults.lock().unwrap().lost_replies += u32::from(reply.starts_with(b"HTTP/1.1 200"));
        return Ok(());
    }
    (&client).write_all(&reply)
}

fn forward(port: u16, request: &[u8]) -> io::Result<Vec<u8>> {
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    let mut reply = Vec::new();
    server.write_all(request)?;
    server.read_to_end(&mut reply).map(|_| reply)
}
