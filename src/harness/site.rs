//! One agent's folders and config.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::{Finished, Running, free_port};
use crate::sink::rejected::Record;

/// Sink keys that put no time in the names, so that the end of a bucket cannot upset a count.
pub const BY_COUNT: &str = "path = 'lake'\nfile_prefix = 'part'\nroll = { count = 1000 }";

pub const SPOOLDIR: &str = "type = 'spooldir'\ndir = 'spool'";

pub struct Site {
    pub spool: PathBuf,
    pub data: PathBuf,
    pub out: PathBuf,
    pub config: PathBuf,
    /// Further keys for each table of the config, which is written at each command.
    pub top: String,
    pub source: String,
    pub channel: String,
    pub sink: String,
    pub url: String,
    /// The whole config after `top`, instead of the one source, channel and sink.
    pub parts: Option<String>,
    dropped: Cell<u64>,
    root: TempDir,
}

/// Returns a command for the binary, with no way to find real credentials or a metadata service.
pub fn spoolway() -> Command {
    let mut command = Command::new(super::binary());
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).envs([
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_ENDPOINT", "https://127.0.0.1:1"),
    ]);
    command
}

/// Returns every file below `folder`, sorted.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .collect();
    files.sort();
    files
}

/// Copies every file below `from` to the same place below `to`.
pub fn copy_folder(from: &Path, to: &Path) {
    for file in files_under(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, fs::read(file).unwrap()).unwrap();
    }
}

impl Site {
    #[expect(clippy::new_without_default, reason = "it makes folders on disk")]
    pub fn new() -> Self {
        let root = tempfile::Builder::new().prefix("spoolway-").tempdir().unwrap();
        let [spool, data, out, config] =
            ["spool", "data", "out", "agent.toml"].map(|name| root.path().join(name));
        [&spool, &data, &out].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        Self {
            spool,
            data,
            out,
            config,
            top: String::new(),
            source: String::new(),
            channel: String::new(),
            sink: BY_COUNT.to_owned(),
            url: "out".to_owned(),
            parts: None,
            dropped: Cell::new(0),
            root,
        }
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Adds an admin listener and returns its port.
    pub fn with_admin(&mut self) -> u16 {
        let port = free_port();
        self.top += &format!("\nadmin.listen = '127.0.0.1:{port}'");
        port
    }

    pub fn default_parts(&self) -> String {
        let Self { source, channel, sink, url, .. } = self;
        format!(
            "[sources.records]\n{SPOOLDIR}\nchannels = ['records']\n{source}\n\
             [channels.records]\n{channel}\n\
             [sinks.lake]\ntype = 'object_store'\nchannel = 'records'\nurl = '{url}'\n{sink}\n"
        )
    }

    /// Replaces the spooldir's keys with these. Call this again after changing another table.
    pub fn set_source(&mut self, keys: &str) {
        self.parts = Some(self.default_parts().replace(SPOOLDIR, keys));
    }

    pub fn write_config(&self) {
        let parts = self.parts.clone().unwrap_or_else(|| self.default_parts());
        fs::write(&self.config, format!("data_dir = 'data'\n{}\n{parts}", self.top)).unwrap();
    }

    /// Moves a finished file into the spool, dated an hour back and after the one before.
    pub fn drop_file(&self, name: impl AsRef<Path>, body: impl AsRef<[u8]>) -> Vec<u8> {
        let hidden = self.spool.join(".incoming");
        fs::write(&hidden, &body).unwrap();
        self.dropped.set(self.dropped.get() + 1);
        let modified = SystemTime::now() - Duration::from_secs(3600)
            + Duration::from_millis(self.dropped.get());
        fs::File::open(&hidden).unwrap().set_modified(modified).unwrap();
        fs::rename(hidden, self.spool.join(name)).unwrap();
        body.as_ref().to_vec()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.write_config();
        let mut command = spoolway();
        command.args(args).arg("--config").arg(&self.config);
        command
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::spawn(&mut self.command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Finished {
        self.start(args).finish()
    }

    /// Runs properties, given as each family's components with their keys joined by "; ".
    pub fn flume_agent(&self, args: &[&str], families: &[(&str, &[(&str, String)])]) -> Running {
        let mut text = String::new();
        for (family, components) in families {
            let names: Vec<_> = components.iter().map(|(name, _)| *name).collect();
            text += &format!("a.{family} = {}\n", names.join(" "));
            for (name, keys) in *components {
                text.extend(keys.split("; ").map(|key| format!("a.{family}.{name}.{key}\n")));
            }
        }
        fs::write(self.root().join("flume.conf"), text).unwrap();
        let mut command = spoolway();
        command.current_dir(self.root()).env("HOME", self.root());
        Running::spawn(command.args(["agent", "-f", "flume.conf", "--data-dir", "data"]).args(args))
    }

    /// Starts the agent, and returns once it runs.
    #[track_caller]
    pub fn daemon(&self) -> Running {
        let mut agent = self.start(&["run"]);
        agent.wait_for_log("is running");
        agent
    }

    /// Runs the agent with `--once`, which must deliver everything.
    #[track_caller]
    pub fn once(&self) -> Finished {
        self.run(&["run", "--once"]).exits(0)
    }

    /// Returns the objects that Hive would read: those with no leading dot or underscore anywhere
    /// in their path.
    pub fn objects(&self) -> Vec<PathBuf> {
        let mut files = files_under(&self.out);
        files.retain(|path| {
            let mut parts = path.strip_prefix(&self.out).unwrap().iter();
            parts.all(|part| !part.to_string_lossy().starts_with(['.', '_']))
        });
        files
    }

    /// Returns the objects' paths below the store.
    pub fn object_names(&self) -> Vec<String> {
        relative(&self.out, self.objects())
    }

    pub fn published(&self) -> Vec<Vec<u8>> {
        self.objects().iter().map(|path| fs::read(path).unwrap()).collect()
    }

    /// Returns the content of all objects, joined.
    pub fn text(&self) -> String {
        String::from_utf8(self.published().concat()).unwrap()
    }

    /// Returns the content of all objects of rejected events, joined.
    pub fn rejected(&self) -> Vec<u8> {
        files_under(&self.out.join("_rejected"))
            .iter()
            .flat_map(|path| fs::read(path).unwrap())
            .collect()
    }

    /// Returns the body of each record in the rejected objects, with a newline after each.
    pub fn rejected_bodies(&self) -> Vec<u8> {
        bodies_of(&self.out.join("_rejected"))
    }

    pub fn spool_names(&self) -> Vec<String> {
        relative(&self.spool, files_under(&self.spool))
    }

    /// Reads `body` into the channel while the store cannot be written, and stops.
    pub fn strand(&mut self, name: &str, body: Vec<u8>) -> Vec<u8> {
        let url = std::mem::replace(&mut self.url, "agent.toml/not-a-folder".to_owned());
        let mut agent = self.daemon();
        let sent = self.drop_file(name, body);
        super::wait_for("the file to be read", || {
            self.spool.join(format!("{name}.COMPLETED")).exists()
        });
        agent.signal(rustix::process::Signal::TERM);
        agent.wait_for_log("cannot publish");
        agent.kill();
        self.url = url;
        sent
    }
}

fn relative(folder: &Path, paths: Vec<PathBuf>) -> Vec<String> {
    paths
        .iter()
        .map(|path| path.strip_prefix(folder).unwrap().to_string_lossy().into_owned())
        .collect()
}

/// Returns the body of each record in the files below `folder`, with a newline after each.
pub fn bodies_under(folder: impl AsRef<Path>) -> String {
    String::from_utf8(bodies_of(folder.as_ref())).unwrap()
}

fn bodies_of(folder: &Path) -> Vec<u8> {
    files_under(folder).iter().flat_map(|path| bodies_in(path)).collect()
}

/// Returns the body of each record in a file of rejected events, with a newline after each.
pub fn bodies_in(path: &Path) -> Vec<u8> {
    let mut bodies = Vec::new();
    for line in fs::read(path).unwrap().split_inclusive(|byte| *byte == b'\n') {
        bodies.extend_from_slice(Record::parse(line).unwrap().body());
        bodies.push(b'\n');
    }
    bodies
}
