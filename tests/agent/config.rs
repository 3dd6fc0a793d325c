//! Mistakes in a config, and configs as people really save them.

use std::fs;

use spoolway::harness::{Running, Site, files_under, spoolway};

fn check(site: &Site, text: impl AsRef<[u8]>) -> spoolway::harness::Finished {
    fs::write(&site.config, text).unwrap();
    Running::spawn(spoolway().args(["check", "--config"]).arg(&site.config).env("LAKE", "from-env"))
        .finish()
}

#[test]
fn a_mistake_exits_2_with_its_line_and_the_remedy() {
    let site = Site::new();
    let good = site.default_parts();
    for (right, wrong, remedy) in [
        ("file_prefix = 'part'", "file_prefx = 'part'", "did you mean `file_prefix`"),
        ("channels = ['records']", "chanels = ['records']", "did you mean `channels`"),
        ("channel = 'records'", "channel = 'record'", "did you mean `records`"),
        ("type = 'spooldir'", "type = 'spool_dir'", "did you mean `spooldir`"),
        ("dir = 'spool'", "dri = 'spool'", "`dir`"),
        ("dir = 'spool'", "on_complete = 'delet'", "did you mean `delete`"),
        ("dir = 'spool'", "encoding = 'gbq'", "unknown encoding"),
        ("dir = 'spool'", "dir = 's3://logs/in'", "not a URL"),
        ("dir = 'spool'", "dir = 'spool'\nreceipts = 'file:///tmp/done'", "on this machine"),
        ("path = 'lake'", "store = { ca = 'https://127.0.0.1/ca.pem' }", "on this machine"),
        ("[sinks.lake]", "[sink.lake]", "did you mean `sinks`"),
        ("count = 1000", "cont = 1000", "did you mean `count`"),
        ("count = 1000", "count = -1", "`count`"),
        ("count = 1000", "interval = 120", "give a unit"),
        ("count = 1000", "size = 'big'", "128MiB"),
        ("path = 'lake'", "time_zone = 'Asia/Shanghia'", "Asia/Shanghai"),
        ("path = 'lake'", "time_zone = 'UTC+8'", "+08:00"),
        ("path = 'lake'", "round = '2d'", "1 to 24 hours"),
        ("path = 'lake'", "path = '%[host]'", "%[localhost]"),
        ("path = 'lake'", "path = '../up'", "put the folder in `url`"),
        ("path = 'lake'", "path = lake", "string"),
        ("path = 'lake'", "store = { endpoint = 'http://127.0.0.1:1' }", "allow_http"),
        ("url = 'out'", "url = 's4://logs'", "s3"),
        ("url = 'out'", "url = '${env:UNSET}'", "UNSET is not set"),
        ("[channels.records]", "[channels.records]\ncapacity = 1000", "bytes, not events"),
    ] {
        let text = good.replace(right, wrong);
        let shown = wrong.lines().last().unwrap();
        let line = text.lines().position(|line| line.contains(shown)).unwrap() + 1;
        check(&site, &text).exits(2).says(&format!("agent.toml:{line}:")).says(shown).says(remedy);
    }
    check(&site, "").exits(2).says("no parts");
    check(&site, good + "[channels.unread]").exits(2).says("no sink reads");
}

#[test]
fn a_url_is_no_glob_and_no_data_folder() {
    let site = Site::new();
    let tailing = site.default_parts().replace("'spooldir'", "'taildir'");
    check(&site, tailing.replace("dir = 'spool'", "paths = ['a/*.log', 's3://logs/*.log']"))
        .exits(2)
        .says("not a URL");
    check(&site, format!("data_dir = 'hdfs://lake/data'\n{}", site.default_parts()))
        .exits(2)
        .says("agent.toml:1:")
        .says("not a URL");
}

#[test]
fn a_plain_endpoint_from_the_environment_needs_allow_http() {
    let mut site = Site::new();
    site.url = "s3://logs".into();
    let check_with = |variable| {
        let mut command = site.command(&["check"]);
        command.env_remove("AWS_ENDPOINT").env("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
        Running::spawn(command.env(variable, "true")).finish()
    };
    check_with("OTHER").exits(2).says("allow_http = true");
    check_with("AWS_ALLOW_HTTP").exits(0);
}

#[test]
fn a_secret_on_a_faulty_line_is_not_shown() {
    let site = Site::new();
    for store in [
        "store = { access_key_id = 'id', secret_access_key = 'hunter2', regoin = 'x' }",
        "store = { secret_acess_key = \"hunter2\" }",
        "store = { secret_access_key = hunter2 }",
        "store = { pasword = 'hunter2' }",
        "store = { secret_access_key = 'hunter2 }",
        "store = { endpoint = 'https://user:hunter2@127.0.0.1' }",
        "rejected_url = 's3://id:hunter2/more@logs'",
    ] {
        let end = check(&site, site.default_parts() + store).exits(2);
        assert!(!end.stderr.contains("hunter2"), "{}", end.stderr);
    }
}

#[test]
fn ordinary_variations_mean_the_same() {
    let mut site = Site::new();
    site.source = "on_complete = 'delete'".into();
    site.sink =
        "path = 'lake'\ntime_zone = 'Asia/Tokyo'\nroll = { interval = '2m', size = '1MiB' }".into();
    let clean = site.default_parts();
    let meaning = |text: Vec<u8>| {
        check(&site, text).exits(0).stdout.replace(|c: char| c.is_ascii_digit(), "")
    };
    let utf16: Vec<u8> =
        format!("\u{FEFF}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        clean.replace('\n', "\r\n").into_bytes(),
        format!("\u{FEFF}{clean}").into_bytes(),
        utf16,
        clean.replace('\n', "  \n\n\t").into_bytes(),
        clean.replace("'spooldir'", "' SpoolDir'").replace("'delete'", "'DELETE '").into_bytes(),
        clean
            .replace("Asia/Tokyo", "asia/tokyo")
            .replace("'2m'", "'2 Minutes'")
            .replace("1MiB", "1 mib")
            .into_bytes(),
        [b"# \xc8\xd5\xd6\xbe in GBK\n", clean.as_bytes()].concat(),
    ] {
        assert_eq!(meaning(variant), meaning(clean.clone().into_bytes()));
    }
}

#[test]
fn check_shows_a_name_and_writes_nothing() {
    let mut site = Site::new();
    site.url = "out/${env:LAKE}/$${env:LAKE}".into();
    site.sink = "path = 'reportTime=%Y%q'".into();
    let end = check(&site, format!("data_dir = 'data'\n{}", site.default_parts())).exits(0);
    end.says("out/from-env/${env:LAKE}/reportTime=2").says("write `reporttime=`").says("%q is not");
    assert_eq!(files_under(site.root()), [site.config.clone()]);
    assert!(!site.out.join("from-env").exists());
}

#[test]
fn check_connect_tries_the_store() {
    let mut site = Site::new();
    site.run(&["check", "--connect"]).exits(0).says("sink lake: connected");
    site.url = "s3://logs".into();
    site.run(&["check", "--connect"]).exits(1).says("127.0.0.1:1");
}
