//! The `object_store` source reads back what another agent has published, and is killed meanwhile.

use std::time::Instant;

use spoolway::harness::{Azurite, Hdfs, Minio, Site, audit, records};

const ROUNDS: u64 = 3;
const ROUND_LINES: u64 = 45_000;

/// Each round adds a plain object of several pieces, or many small packed objects.
fn read_back_with_kills(url: &str, store_key: &str) {
    let mut writer = Site::new();
    writer.url = url.to_owned();
    let mut reader = Site::new();
    reader.sink = String::new();
    reader.set_source(&format!("type = 'object_store'\nurl = '{url}'\n{store_key}"));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut sent = Vec::new();
    let mut window = None;
    let mut kills = 0;
    for round in 0..ROUNDS {
        let packed = "compression = 'gzip'\nroll = { count = 5000 }";
        let format = if round % 2 == 0 { "" } else { packed };
        // Later objects get earlier keys.
        writer.sink = format!("path = '{} é+%%41'\n{format}\n{store_key}", ROUNDS - round);
        let lines = records(round * ROUND_LINES..(round + 1) * ROUND_LINES);
        sent.extend(writer.drop_file(format!("{round}.log"), lines));
        writer.once();
        let Some(window) = window else {
            let began = Instant::now();
            reader.once();
            window = Some(began.elapsed());
            continue;
        };
        for _ in 0..3 {
            let agent = reader.start(&["run", "--once"]);
            std::thread::sleep(window.mul_f32(rng.f32()));
            kills += u32::from(agent.kill().code.is_none());
        }
    }
    assert!(kills > 0, "every run ended before its kill");
    reader.run(&["check", "--connect"]).exits(0).says("source records: connected");
    reader.once();
    audit(&sent, &reader.published());
    reader.once().says("read 0 events");
}

#[test]
#[ignore = "needs MinIO"]
fn each_line_in_s3_is_read_once() {
    let minio = Minio::start();
    let store_key = Minio::store_key(minio.port);
    minio.put("shop/_SUCCESS", b"no data\n");
    read_back_with_kills("s3://logs/shop", &store_key);

    let mut site = Site::new();
    site.set_source(&format!("type = 'object_store'\nurl = 's3://logs/notes'\n{store_key}"));
    for body in [&b"one\n"[..], b"one\n", b"one\ntwo\n", b"three\n"] {
        minio.put("notes/a", body);
        site.once();
    }
    assert_eq!(site.text(), "one\ntwo\nthree\n");

    site.set_source(&format!("type = 'object_store'\nurl = 's3://absent'\n{store_key}"));
    site.run(&["check", "--connect"]).exits(1).says("check that the bucket exists");
    site.run(&["run", "--once"]).exits(1).says("cannot list");
}

#[test]
#[ignore = "needs Azurite"]
fn each_line_in_azure_is_read_once() {
    let azurite = Azurite::start();
    read_back_with_kills("az://logs/shop", &azurite.store_key("account_key", Azurite::KEY));
}

#[test]
#[ignore = "needs Hadoop's jars"]
fn each_line_in_hdfs_is_read_once() {
    let hdfs = Hdfs::start_with(&[("dfs.blocksize", "1048576")], &[]);
    read_back_with_kills(&hdfs.url("/shop"), "");
}
