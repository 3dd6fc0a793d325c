//! A real HDFS with two NameNodes and three DataNodes, which die one after another.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use spoolway::harness::{
    Finished, Running, Site, audit, files_under, free_port, hadoop_conf, java, metric, records,
    wait_for, write_site_xml,
};

const NAME_NODE: &str = "org.apache.hadoop.hdfs.server.namenode.NameNode";
const DATA_NODE: &str = "org.apache.hadoop.hdfs.server.datanode.DataNode";
const HA_ADMIN: &str = "org.apache.hadoop.hdfs.tools.DFSHAAdmin";
const SHELL: &str = "org.apache.hadoop.fs.FsShell";

struct Cluster {
    /// The active one is last.
    name_nodes: Vec<Running>,
    data_nodes: Vec<Running>,
    folder: TempDir,
}

impl Cluster {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let mut cluster = Self { name_nodes: Vec::new(), data_nodes: Vec::new(), folder };
        cluster.configure();
        cluster.node(NAME_NODE, "a", &["-format", "-nonInteractive"]).finish().exits(0);
        let mut copy = Command::new("cp");
        Running::spawn(copy.args(["-a", "a", "b"]).current_dir(&cluster.folder)).finish().exits(0);
        cluster.name_nodes = ["b", "a"].map(|id| cluster.node(NAME_NODE, id, &[])).into();
        cluster.data_nodes = ["1", "2", "3"].map(|id| cluster.node(DATA_NODE, id, &[])).into();
        for node in &cluster.name_nodes {
            let reports = || node.log().matches("Processing first storage report").count();
            wait_for("the DataNodes", || reports() >= 3);
        }
        cluster.activate("a");
        cluster
    }

    /// Written as people write it, with spaces and variables.
    fn configure(&self) {
        let conf = hadoop_conf(self.folder.path());
        let core = [("fs.defaultFS", "hdfs://${name}"), ("name", "lake"), ("host", "127.0.0.1")];
        write_site_xml(&conf.join("core-site.xml"), &core);
        let addresses = [(); 4].map(|()| format!("${{host}}:{}", free_port()));
        let edits = format!("file://{}/edits", self.folder.path().display());
        let provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";
        let hdfs = [
            ("dfs.nameservices", "lake"),
            ("dfs.ha.namenodes.lake", "a,\n b"),
            ("dfs.namenode.rpc-address.lake.a", &addresses[0]),
            ("dfs.namenode.rpc-address.lake.b", &addresses[1]),
            ("dfs.namenode.http-address.lake.a", &addresses[2]),
            ("dfs.namenode.http-address.lake.b", &addresses[3]),
            ("dfs.namenode.shared.edits.dir", &edits),
            ("dfs.client.failover.proxy.provider.lake", provider),
            ("dfs.blocksize", "1048576"),
            ("dfs.heartbeat.interval", "1"),
            ("dfs.namenode.safemode.extension", "0"),
            ("dfs.datanode.hostname", "127.0.0.1"),
            ("dfs.datanode.address", "127.0.0.1:0"),
            ("dfs.datanode.http.address", "127.0.0.1:0"),
            ("dfs.datanode.ipc.address", "127.0.0.1:0"),
        ];
        write_site_xml(&conf.join("hdfs-site.xml"), &hdfs);
    }

    fn node(&self, class: &str, id: &str, args: &[&str]) -> Running {
        let state = format!("-Dhadoop.tmp.dir={}", self.folder.path().join(id).display());
        self.program(class, &[&[&*state, &format!("-Ddfs.ha.namenode.id={id}")], args].concat())
    }

    fn program(&self, class: &str, args: &[&str]) -> Running {
        let mut command = java("hadoop", &self.folder.path().join("conf"));
        Running::spawn(command.arg("-Xmx192m").arg(class).args(args).current_dir(&self.folder))
    }

    fn run(&self, class: &str, args: &[&str]) -> Finished {
        self.program(class, args).finish().exits(0)
    }

    fn activate(&self, id: &str) {
        self.run(HA_ADMIN, &["-transitionToActive", "--forceactive", id]);
    }
}

fn sockets_of(process: &Running) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", process.pid())).unwrap().flatten();
    let targets = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

#[test]
#[ignore = "needs Hadoop's jars"]
fn publishing_outlives_the_active_name_node_and_a_data_node() {
    let mut cluster = Cluster::start();
    let mut site = Site::new();
    site.url = "hdfs:///logs".into();
    site.sink = format!(
        "path = 'lake'\nroll = {{ interval = '1s' }}\nstore.conf_dir = {:?}",
        cluster.folder.path().join("conf")
    );
    let admin = site.with_admin();
    let agent = site.daemon();
    let count = |name| metric(admin, name).unwrap_or(0);
    let wait_for_events =
        |events| wait_for("the objects", || count("spoolway_sink_events_total") == events);
    let mut sent = site.drop_file("1.log", records(0..1000));
    wait_for_events(1000);
    let sockets_at_rest = sockets_of(&agent);

    // The NameNode dies in the middle of an upload of several blocks.
    let blocks = || cluster.name_nodes[1].log().matches("BLOCK* allocate").count();
    let before = blocks();
    sent.extend(site.drop_file("2.log", records(1000..50_000)));
    wait_for("the upload to begin", || blocks() > before);
    cluster.name_nodes.pop();
    cluster.activate("b");
    wait_for_events(50_000);

    // Some 16 blocks, and every pipeline of three has the dead node in it.
    cluster.data_nodes.pop();
    sent.extend(site.drop_file("3.log", records(50_000..200_000)));
    wait_for_events(200_000);
    assert!(agent.log().contains("went around a DataNode"), "{}", agent.log());
    // A new agent does not know the link yet, and so syncs in the middle of a small object too.
    let mut other = Site::new();
    other.url = "hdfs:///other".into();
    other.sink = format!("store.conf_dir = {:?}", cluster.folder.path().join("conf"));
    other.drop_file("1.log", records(0..20_000));
    let log = other.once().says("went around a DataNode").stderr;
    assert!(!log.contains("no progress"), "{log}");
    cluster.run(SHELL, &["-get", "/logs/lake", "copy"]);
    let copies = files_under(&cluster.folder.path().join("copy"));
    audit(&sent, &copies.iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>());
    let replicas = cluster.run(SHELL, &["-stat", "%r", "/logs/lake/*"]).stdout;
    assert_eq!(replicas, "3\n".repeat(copies.len()));

    // Each failure makes a new client, and the old one must let go of its connections.
    cluster.data_nodes.clear();
    let errors = count("spoolway_sink_errors_total");
    site.drop_file("4.log", records(200_000..200_010));
    wait_for("several tries", || count("spoolway_sink_errors_total") >= errors + 5);
    wait_for("the connections to close", || sockets_of(&agent) <= sockets_at_rest + 1);
    assert!(agent.log().contains("no DataNodes took the file"), "{}", agent.log());
}
