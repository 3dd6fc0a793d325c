//! Partitions in a metastore.

use std::net::TcpListener;

use serde_json::json;

use crate::metastore::{Metastore, PORT, isolate_network, jars, jars_of_spark};
use spoolway::harness::engines::{ddl, example};
use spoolway::harness::{Kdc, Running, Site, metric, wait_for};

const WAITING: &str = "spoolway_sink_announcements_waiting";
const ADDED: &str = "spoolway_sink_partitions_total";

/// Its lines are an id and a time in seconds.
fn site(metastore: &str) -> Site {
    let mut site = Site::new();
    site.source = "interceptors = [{ type = 'event_time', column = 2, format = 'epoch_s' }]".into();
    site.sink = format!(
        "path = 'day=%Y-%m-%d/%H%M'\nround = '30m'\nroll.count = 1\nformat = 'parquet'\n\
         columns = [{{ name = 'id', type = 'int64', column = 1 }}]\n\
         hive.table = 'T'\nhive.metastore = '{metastore}'\n"
    );
    site
}

fn line(hour: u64) -> String {
    format!("1,{}\n", 1_524_787_200 + hour * 3600)
}

fn partitions(site: &Site, hours: &[u64]) -> Vec<String> {
    let out = site.out.display();
    let shown = |hour| format!("[2018-04-27, {hour:02}00] file:{out}/day=2018-04-27/{hour:02}00");
    hours.iter().map(shown).collect()
}

#[test]
fn a_metastore_that_hangs_holds_up_no_object_and_no_reload() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut site = site(&silent.local_addr().unwrap().to_string());
    site.sink += "hive.timeout = 0\n";
    let port = site.with_admin();
    let agent = site.daemon();
    site.drop_file("1", line(1));
    let _held = silent.accept().unwrap();
    site.sink += "compression = 'gzip'\n";
    site.run(&["reload"]).exits(0);
    site.drop_file("2", line(1) + &line(2));
    wait_for("the objects", || site.objects().len() == 3 && metric(port, WAITING) == Some(2));
    site.sink = site.sink.replace("hive.", "# hive.");
    site.run(&["reload"]).exits(0);
    assert_eq!(metric(port, "spoolway_sink_announcements_dropped_total"), Some(2));
    agent.terminate().exits(0).says("\"day=2018-04-27/0200\" is not registered");
}

#[test]
fn a_metastore_that_is_down_takes_no_member_from_its_group() {
    let mut site = site("127.0.0.1:1");
    site.parts = Some(site.default_parts() + "[sink_groups.all]\nsinks = ['lake']");
    let mut agent = site.daemon();
    site.drop_file("1", line(1));
    agent.wait_for_log("cannot ask the metastore at 127.0.0.1:1");
    site.drop_file("2", line(2));
    wait_for("the objects", || site.objects().len() == 2);
}

#[test]
#[ignore = "needs root, Java 8 and Hive's jars"]
fn partitions_arrive_through_outages_and_kills() {
    isolate_network();
    let mut site = site(&format!("thrift://127.0.0.1:1, THRIFT://localhost:{PORT}/"));
    let mut metastore = Metastore::new(jars("hive3"), &[], &[]);
    site.drop_file("1", line(1) + &line(2) + &line(1));
    site.run(&["run", "--once"]).exits(1).says("cannot ask the metastore").says("the next run");
    assert_eq!(site.objects().len(), 3);

    metastore.start();
    site.run(&["check", "--connect"]).exits(1).says("has no table default.t");
    let port = site.with_admin();
    let mut agent = site.daemon();
    agent.wait_for_log("has no table default.t");
    metastore.create_table(&site.out, &["day", "slot"]);
    wait_for("the partitions", || metric(port, ADDED) == Some(2));

    site.drop_file("2", line(3));
    wait_for("a new partition", || metric(port, ADDED) == Some(3));
    assert_eq!(metastore.partitions(), partitions(&site, &[1, 2, 3]));
    metastore.stop();
    site.drop_file("3", line(4) + &line(3));
    wait_for("the objects", || site.objects().len() == 6);
    agent.kill();
    metastore.start();
    site.once();
    assert_eq!(metastore.partitions(), partitions(&site, &[1, 2, 3, 4]));

    let good = site.sink.clone();
    for (right, wrong, expected) in [
        ("'int64'", "'string'", "column \"id\" is bigint in the table default.t, and string in"),
        ("day=", "dt=", "partitioned by (day, slot), and `path` by (dt, minute)"),
    ] {
        site.sink = good.replace(right, wrong);
        site.run(&["check", "--connect"]).exits(1).says(expected);
    }

    // One that the metastore refuses waits, and the rest go on.
    site.sink = format!("{good}hive.location = 'nowhere://lake'");
    site.drop_file("4", line(0) + &line(4));
    (site.run(&["run", "--once"]).exits(1))
        .says("cannot register \"day=2018-04-27/0000\" in default.t: it answered")
        .says("queries miss the objects in \"nowhere://lake/day=2018-04-27/0400\"");
    site.sink = good;
    site.once();
    assert_eq!(metastore.partitions(), partitions(&site, &[0, 1, 2, 3, 4]));
}

#[test]
#[ignore = "needs root, Java 8 and Hive's jars"]
fn hive_2_and_4_take_a_partition_with_its_marker_and_new_columns() {
    isolate_network();
    for jars in [jars_of_spark(), jars("hive4")] {
        let mut metastore = Metastore::new(jars, &[], &[]);
        let mut site = site(&format!("thrift://127.0.0.1:{PORT}"));
        site.sink += "success = {}\nhive.after = 'marker'";
        metastore.start();
        metastore.create_table(&site.out, &["day", "slot"]);
        site.run(&["check", "--connect"]).exits(0);
        let now = jiff::Timestamp::now().as_second();
        site.drop_file("1", format!("{}2,{now}\n", line(1)));
        site.once();
        site.drop_file("late", line(1));
        assert!(!site.once().stderr.contains("queries miss"));
        assert_eq!(site.objects().len(), 3);
        assert_eq!(metastore.partitions(), partitions(&site, &[1]));

        site.source =
            "interceptors = [{ type = 'event_time', field = 'at', format = 'epoch_s' }]".into();
        site.sink = site.sink.replace("columns =", "# columns =");
        site.drop_file("inferred", format!("{{\"id\":3,\"at\":{}}}\n", 1_524_787_200 + 2 * 3600));
        site.once().says("added to the table default.t: \"at\" bigint, \"_rest\" string");
        assert_eq!(metastore.partitions(), partitions(&site, &[1, 2]));
    }
}

#[test]
#[ignore = "needs root, Java 8, Hive's jars and MIT Kerberos"]
fn a_keytab_or_a_ticket_opens_a_secured_metastore() {
    isolate_network();
    for protection in ["authentication", "privacy"] {
        let mut site = site(&format!("thrift://localhost:{PORT}"));
        let kdc = Kdc::start(site.root(), "hive");
        let properties = [
            ("hadoop.security.authentication", "kerberos"),
            ("hadoop.rpc.protection", protection),
            ("hive.metastore.sasl.enabled", "true"),
            ("hive.metastore.kerberos.principal", "hive/localhost@SPOOLWAY.TEST"),
            ("hive.metastore.kerberos.keytab.file", &kdc.keytab),
        ];
        let env = [
            ("JAVA_TOOL_OPTIONS", format!("-Djava.security.krb5.conf={}", kdc.conf)),
            ("KRB5CCNAME", kdc.tickets.clone()),
        ];
        let mut metastore = Metastore::new(jars("hive3"), &properties, &env);
        metastore.start();
        metastore.create_table(&site.out, &["day", "slot"]);
        let run = |site: &Site, args: &[&str], tickets: &str| {
            let env = [("KRB5_CONFIG", &*kdc.conf), ("KRB5CCNAME", tickets)];
            Running::spawn(site.command(args).envs(env)).finish()
        };
        let check = ["check", "--connect"];
        let no_tickets = format!("{}.none", kdc.tickets);
        run(&site, &check, &kdc.tickets).exits(1).says("set `hive.metastore_principal`");

        site.sink += "hive.metastore_principal = 'hive/_HOST@SPOOLWAY.TEST'\n";
        run(&site, &check, &no_tickets).exits(1).says("the Kerberos login failed");
        site.drop_file("1", line(1));
        run(&site, &["run", "--once"], &kdc.tickets).exits(0);

        site.sink += "hive.kerberos_principal = 'shipper'\nhive.kerberos_keytab = 'shipper.keytab'";
        site.drop_file("2", line(2));
        run(&site, &["run", "--once"], &no_tickets).exits(0);
        assert_eq!(metastore.partitions(), partitions(&site, &[1, 2]));
    }
}

#[test]
#[ignore = "needs root, Java 8, Hive's jars and the examples' Python"]
fn the_shop_example_needs_no_repair() {
    isolate_network();
    let mut metastore = Metastore::new(jars("hive3"), &[], &[]);
    metastore.start();
    example("hive_catalog", &format!("thrift://127.0.0.1:{PORT}"));
}

#[test]
#[ignore = "needs root, Java 8 and Hive's jars"]
fn hive_reads_folders_and_columns_with_awkward_names() {
    isolate_network();
    // With this class, the metastore can choose partitions by a query's conditions.
    let pruner = "org.apache.hadoop.hive.ql.optimizer.ppr.PartitionExpressionForMetastore";
    let mut metastore =
        Metastore::new(jars("hive3"), &[("metastore.expression.proxy", pruner)], &[]);
    metastore.start();
    let mut site = Site::new();
    site.source = "interceptors = [{ type = 'json', headers = { site = 'site' } }, \
                   { type = 'event_time', field = 'at', format = 'epoch_s' }]"
        .into();
    site.sink = format!(
        "path = 'a:b/t=%H:%M/%{{site}}'\nfile_prefix = '%H:%M'\nformat = 'parquet'\ninput = 'json'\n\
         columns = [{{ name = 't' }}, {{ name = 'http.status', type = 'int' }}, \
         {{ name = 'http_status', type = 'int' }}, \
         {{ name = 'hops', type = 'list<struct<n:int, user-agent:string>>' }}]\n\
         hive = {{ metastore = '127.0.0.1:{PORT}', table = 't' }}"
    );
    metastore.sql(&[&ddl(&site, "hive")]);
    site.run(&["check", "--connect"]).exits(0);
    let line = |site: &str, status: u32| {
        let hop = json!({ "user-agent": "curl", "n": 1 });
        let row = json!({
            "at": 1_524_792_840, "site": site, "http": { "status": status }, "http_status": 7,
            "hops": [hop], "req": hop,
        });
        format!("{row}\n")
    };
    site.drop_file("a", line("db:5432", 200) + &line("[::1]*", 404));
    site.once();
    let by_position = site.sink.clone();
    site.sink = by_position.replace("{ name = 't' }, ", "");
    site.run(&["check", "--connect"]).exits(1).says("where the sink has \"http_status_\"");

    // Beside a struct column, the statement says how to make the other values readable.
    let req = "{ name = 'req', type = 'struct<user-agent:string, n:int>' }";
    site.sink =
        by_position.replace("{ name = 't' }", req).replace("'t' }", "'u' }").replace("a:b", "u");
    let advice = r#"{ name = "req_user_agent", field = "req.user-agent" }"#;
    assert!(ddl(&site, "hive").contains(advice));
    site.sink = site.sink.replace(req, &format!("{req}, {advice}"));
    metastore.sql(&[&ddl(&site, "hive")]);
    site.run(&["check", "--connect"]).exits(0);
    site.drop_file("b", line("web", 200));
    site.once();

    let printed = metastore.sql(&[
        "SELECT * FROM t WHERE site = 'db:5432'",
        "SELECT site, hops[0].user_agent FROM t WHERE http_status_ = 404",
        "SELECT req.n, req_user_agent, hops FROM u",
    ]);
    let expected = [
        r#"NULL|200|7|[{"n":1,"user_agent":"curl"}]|01:34|db:5432"#,
        "[::1]*|curl",
        r#"1|curl|[{"n":1}]"#,
    ];
    assert_eq!(printed.replace('\t', "|").lines().collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "needs root, Java 8 and Hive's jars"]
fn hive_reads_a_table_whose_inferred_schema_has_grown() {
    isolate_network();
    let mut metastore = Metastore::new(jars("hive3"), &[], &[]);
    metastore.start();
    let mut site = Site::new();
    site.source = "interceptors = [{ type = 'json', headers = { site = 'site' } }]".into();
    site.sink = format!(
        "path = 'site=%{{site}}'\nformat = 'parquet'\ntimestamps = 'int96'\n\
         hive = {{ metastore = '127.0.0.1:{PORT}', table = 't' }}"
    );
    metastore.sql(&[&ddl(&site, "hive")]);
    // Hive fails on a query for only new members if their struct is a file's first column.
    let first = |name: &str, id: u32| {
        format!(r#"{{"id":{id},"site":"{name}","Req":{{"path":"/"}},"items":[{{"sku":"a"}}]}}"#)
    };
    site.drop_file("first", format!("{}\n{}\n", first("old", 1), first("web", 2)));
    site.once();
    let grown = json!({
        "site": "web", "id": 3, "Req": { "path": 7, "user-agent": "curl", "tookMs": 30 },
        "items": [{ "cost": 1.5 }], "at": "2027-01-02T05:04:05+02:00", "http.status": 200,
    });
    site.drop_file("grown", format!("{grown}\n"));
    site.once().says("Hive cannot name").says("\"http.status\"");
    site.run(&["check", "--connect"]).exits(0);
    let printed = metastore.sql(&[
        "SELECT id, req, items, `at`, `_rest`, site FROM t",
        "SELECT id, req.tookms, items[0].cost FROM t WHERE req.tookms = 30",
    ]);
    let mut rows: Vec<_> = printed.lines().map(|row| row.replace('\t', "|")).collect();
    rows.sort();
    let expected = [
        r#"1|{"path":"/","tookms":null}|[{"sku":"a","cost":null}]|NULL|NULL|old"#,
        r#"2|{"path":"/","tookms":null}|[{"sku":"a","cost":null}]|NULL|NULL|web"#,
        "3|30|1.5",
        r#"3|{"path":null,"tookms":30}|[{"sku":null,"cost":1.5}]|2027-01-02 03:04:05|{"Req":{"path":7}}|web"#,
    ];
    assert_eq!(rows, expected);
}
