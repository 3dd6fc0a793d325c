//! The `clickhouse` sink, against ClickHouse's own engine.

use spoolway::harness::readers::COLUMNS;
use spoolway::harness::{ClickHouse, Site, bodies_under, crash_rounds, metric, records, wait_for};

const WINDOW: &str = "SETTINGS non_replicated_deduplication_window";
const QUICK: &str = "roll = { interval = '100ms' }";

fn site_for(server: &ClickHouse, keys: &str) -> Site {
    let mut site = Site::new();
    server.configure(&mut site, "default.t", keys);
    site
}

fn create(server: &ClickHouse, columns: &str) {
    server.sql(&format!("CREATE TABLE t ({columns}) ENGINE MergeTree ORDER BY () {WINDOW} = 3"));
}

fn rejected(site: &Site) -> Vec<String> {
    let mut lines: Vec<_> =
        bodies_under(site.data.join("rejected")).lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

fn numbered(ids: std::ops::Range<u32>) -> String {
    ids.map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

/// Runs the agent until the server stops at its first insert, and kills it.
fn strand(server: &ClickHouse, site: &Site, fault: &str) {
    let before = server.fault(fault);
    let agent = site.start(&["run"]);
    wait_for("an insert", || server.fault("count") > before);
    agent.kill();
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn each_row_is_there_once_through_kills_and_lost_replies() {
    let server = ClickHouse::start();
    let mut site = Site::new();
    let keys = format!(
        "{COLUMNS}\nroll = {{ count = 700 }}\naudit = true\npartition_by = 'price % 2'\n\
         compression = 'gzip'\nusername = 'ann'\npassword = 's3cret'"
    );
    server.configure(&mut site, "shop.t", &keys);
    site.once();
    // With this window, nearly every retry comes after its token is forgotten.
    server.sql("ALTER TABLE shop.t MODIFY SETTING non_replicated_deduplication_window = 2");
    server.fault("lose_replies");
    let sent = String::from_utf8(crash_rounds(&mut site, 10, 2000, |_, _| {})).unwrap();
    let expected: Vec<_> = (sent.lines().map(|line| line.split(',').collect::<Vec<_>>()))
        .map(|it| format!("{}\t{}\t{}", it[0].parse::<u64>().unwrap(), it[4], it[5]))
        .collect();
    let found = server.sql("SELECT order_id, price, origin FROM shop.t ORDER BY order_id");
    assert!(found.lines().eq(&expected), "{} rows of {}", found.lines().count(), expected.len());
    assert!(server.fault("count") >= 6);

    let rows = expected.len() as u64;
    site.books(&["--deep"]).pass().show(&[("read", rows), ("published", rows)]);
    server.sql("DELETE FROM shop.t WHERE order_id = 5");
    site.books(&[]).fail_for(&["missing"]);
    server.sql(
        "INSERT INTO shop.t (_spoolway_batch, _spoolway_row) \
         SETTINGS insert_allow_materialized_columns = 1 \
         SELECT _spoolway_batch, _spoolway_row FROM shop.t WHERE order_id = 6",
    );
    site.books(&["--deep"]).fail_for(&["missing", "there twice"]);
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn a_retry_sends_only_what_the_table_lacks_however_late_it_is() {
    let server = ClickHouse::start();
    server.sql(&format!(
        "CREATE TABLE t (id Int64) ENGINE MergeTree PARTITION BY id % 2 ORDER BY id {WINDOW} = 4"
    ));
    let site = site_for(&server, &format!("input = 'json'\n{QUICK}"));
    let outlast_window = || {
        // The window counts only inserts of values, and only those that differ.
        for _ in 0..6 {
            server.sql(&format!("INSERT INTO t VALUES ({})", fastrand::i64(..0)));
        }
    };
    let counts = || server.sql("SELECT count(), uniqExact(id) FROM t WHERE id >= 0");

    site.drop_file("whole.log", numbered(0..100));
    strand(&server, &site, "lose_reply_then_stop");
    outlast_window();
    server.fault("");
    site.once();
    assert_eq!(counts(), "100\t100");

    // A server that dies between two partitions has stored a part of the block.
    site.drop_file("half.log", numbered(100..200));
    strand(&server, &site, "lose_reply_then_stop");
    server.sql("DELETE FROM t WHERE id >= 100 AND id % 2 = 1");
    outlast_window();
    server.fault("");
    site.once();
    assert_eq!(counts(), "200\t200");

    // The first try arrives only after the second, and its token keeps it out.
    site.drop_file("late.log", numbered(200..300));
    strand(&server, &site, "hold_then_stop");
    server.fault("");
    site.once();
    server.fault("release");
    assert_eq!(counts(), "300\t300");

    // A server that dies just after it has noted a token keeps the token, and lacks the rows.
    site.drop_file("token.log", numbered(300..400));
    strand(&server, &site, "lose_reply_then_stop");
    server.sql("DELETE FROM t WHERE id >= 300");
    server.fault("");
    site.once();
    assert_eq!(counts(), "400\t400");
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn a_late_retry_does_not_bring_back_a_replaced_row() {
    let server = ClickHouse::start();
    server.sql(&format!(
        "CREATE TABLE t (id Int64, state String) ENGINE ReplacingMergeTree ORDER BY id {WINDOW} = 1"
    ));
    let site = site_for(&server, QUICK);
    site.drop_file("a.log", "1,ordered\n1,paid\n");
    strand(&server, &site, "lose_reply_then_stop");
    server.sql("INSERT INTO t VALUES (2, 'other')");
    server.fault("");
    site.once();
    assert_eq!(server.sql("SELECT state FROM t FINAL WHERE id = 1"), "paid");
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn a_table_that_cannot_deduplicate_is_refused_with_its_remedy() {
    let server = ClickHouse::start();
    server.sql("CREATE TABLE t (id Int64) ENGINE MergeTree ORDER BY id");
    server.sql("CREATE TABLE memory (id Int64) ENGINE Memory");
    let mut site = site_for(&server, "input = 'json'");
    site.drop_file("a.log", numbered(0..3));
    let remedy =
        "ALTER TABLE `default`.`t` MODIFY SETTING non_replicated_deduplication_window = 10000";
    site.run(&["check", "--connect"]).exits(1).says(remedy);
    site.run(&["run"]).exits(1).says(remedy);
    server.sql(remedy);
    site.run(&["check", "--connect"]).exits(0);
    site.once();
    assert_eq!(server.sql("SELECT * FROM t ORDER BY id"), "0\n1\n2");

    let agent = site.daemon();
    server.configure(&mut site, "default.memory", "input = 'json'");
    site.run(&["reload"]).exits(1).says("its engine, Memory,");
    agent.terminate().exits(0);
    site.drop_file("b.log", numbered(3..4));
    site.run(&["run"]).exits(1).says("its engine, Memory,");
    server.configure(&mut site, "default.memory", "input = 'json'\nallow_repeats = true");
    site.once();
    assert_eq!(server.sql("SELECT * FROM memory"), "3");
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn events_wait_while_the_server_is_down_refuses_the_login_or_talks_nonsense() {
    let server = ClickHouse::start();
    let mut site = Site::new();
    site.drop_file("a.log", numbered(0..3));
    for (fault, keys, complaint) in [
        ("stopped", "", "cannot use the table default.t"),
        ("nonsense", "", "not ClickHouse's (<html>Welcome"),
        ("", "username = 'ann'\npassword = 'wrong'", "check `username` and `password`"),
    ] {
        server.fault(fault);
        server.configure(&mut site, "default.t", keys);
        site.run(&["check", "--connect"]).exits(1).says(complaint);
        let mut agent = site.daemon();
        agent.wait_for_log(complaint);
        agent.kill();
    }
    server.configure(&mut site, "default.t", "");
    site.run(&["check", "--connect"]).exits(0);
    assert_eq!(server.sql("EXISTS t"), "0");
    site.once();
    assert_eq!(server.sql("SELECT id FROM t ORDER BY id"), "0\n1\n2");
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn a_value_arrives_unchanged_or_its_line_is_rejected() {
    // Each case is a type, a value that fits, that value as ClickHouse shows it, and a misfit.
    let uuid = "01234567-89ab-cdef-0123-456789abcdee";
    let quoted_uuid = format!("\"{uuid}\"");
    let cases = [
        ("UInt8", "255", "255", "300"),
        ("Int16", "-32768", "-32768", "32768"),
        ("UInt32", "4294967295", "4294967295", "-1"),
        ("UInt64", "18446744073709551615", "18446744073709551615", "18446744073709551616"),
        ("UInt128", "18446744073709551616", "18446744073709551616", "-1"),
        ("Int64", "-5", "-5", "null"),
        ("Int32 DEFAULT 7", "null", "7", "1.5"),
        ("Decimal(9, 2)", "-19.99", "-19.99", "19.999"),
        ("Nullable(Decimal(18, 4))", "null", "\\N", "\"x\""),
        ("Float32", "1.5", "1.5", "1e99"),
        ("Bool", "true", "true", "2"),
        ("Date", "\"2027-01-02\"", "2027-01-02", "\"1969-12-31\""),
        (
            "DateTime('UTC')",
            "\"2027-01-02T04:04:05+01:00\"",
            "2027-01-02 03:04:05",
            "\"1969-12-31T23:59:59Z\"",
        ),
        (
            "DateTime64(3, 'UTC')",
            "\"2027-01-02T03:04:05.678Z\"",
            "2027-01-02 03:04:05.678",
            "\"x\"",
        ),
        ("DateTime('Asia/Tokyo')", "\"2027-01-02 12:00:00\"", "2027-01-02 12:00:00", "\"x\""),
        ("DateTime64(0, 'UTC')", "\"1965-06-30T23:59:59.5Z\"", "1965-06-30 23:59:59", "\"x\""),
        ("FixedString(2)", "\"é\"", "é", "\"éa\""),
        ("Enum8('a' = -1, 'it\\'s' = 2)", "\"a\"", "a", "\"c\""),
        ("Enum8('a' = 1, 'b' = 2) DEFAULT 'b'", "null", "b", "1"),
        ("UUID", quoted_uuid.as_str(), uuid, "\"1234\""),
        ("IPv4", "\"192.0.2.1\"", "192.0.2.1", "\"::1\""),
        ("IPv6", "\"192.0.2.1\"", "::ffff:192.0.2.1", "\"192.0.2\""),
        ("Array(Array(UInt8))", "[[1],[],[2,3]]", "[[1],[],[2,3]]", "[[256]]"),
        ("Array(Int32)", "null", "[]", "[1,null]"),
        ("Map(LowCardinality(String), UInt8)", r#"{"a":1,"b":2}"#, "{'a':1,'b':2}", r#"{"a":-1}"#),
        (
            "Array(Tuple(a UInt8, b LowCardinality(String)))",
            r#"[{"a":1},{"b":"x","a":2}]"#,
            "[(1,''),(2,'x')]",
            r#"[{"b":"x"}]"#,
        ),
    ];
    let server = ClickHouse::start();
    let columns = cases.iter().enumerate().map(|(index, case)| format!("c{index} {}", case.0));
    create(&server, &columns.collect::<Vec<_>>().join(", "));
    let line_with_misfit = |at: usize| {
        let members = cases.iter().enumerate().map(|(index, &(_, fit, _, misfit))| {
            format!("\"c{index}\":{}", if index == at { misfit } else { fit })
        });
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    };
    let mut misfits: Vec<_> = (0..cases.len()).map(line_with_misfit).collect();
    let fit = line_with_misfit(usize::MAX);
    let site = site_for(&server, "input = 'json'");
    site.drop_file("a.log", format!("{fit}\n{}\n{fit}\n", misfits.join("\n")));
    site.once();
    let row = cases.map(|case| case.2).join("\t");
    assert_eq!(server.sql("SELECT * FROM t"), format!("{row}\n{row}"));
    misfits.sort();
    assert_eq!(rejected(&site), misfits);

    server.sql("ALTER TABLE t MODIFY COLUMN c0 UInt16, MODIFY COLUMN c1 Int32");
    let agent = site.daemon();
    site.run(&["replay", "--sink", "lake", "--reason", "out_of_range"]);
    agent.terminate().exits(0);
    assert_eq!(server.sql("SELECT countIf(c0 = 300), countIf(c1 = 32768) FROM t"), "1\t1");
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn writers_agree_on_inferred_columns_whose_names_stay_names() {
    let server = ClickHouse::start();
    let first = site_for(&server, "");
    first.drop_file(
        "a.log",
        r#"{"id":1,"at":"2027-01-02T03:04:05Z","user":{"name":"Ann","tags":["a","b"],"roles":[]},"items":[{"n":1,"w":[1.5]},{"w":[]},{"n":3}]}
{"id":2,"x`); DROP TABLE t; --\\":"it's","user.name":"dotted","_part":true,"{a:b}":1,"user":{"roles":["r"]}}
"#,
    );
    first.once();
    let second = site_for(&server, "");
    let wide: String = (0..90).map(|key| format!(",\"a_rather_long_name_{key}\":{key}")).collect();
    second.drop_file("b.log", format!(r#"{{"id":3,"at":5,"user":{{"age":30}}{wide}}}"#) + "\n");
    second.once();
    let found = server.sql(
        r"SELECT id, at, user_tags, user_roles, items_n, items_w, `x\`); DROP TABLE t; --\\`,
          field_part, `{a:b}`, `user.age`, a_rather_long_name_89, _rest FROM t ORDER BY id",
    );
    let expected = [
        r"1|2027-01-02 03:04:05.000000|['a','b']|[]|[1,NULL,3]|[[1.5],[],[]]|\N|\N|\N|\N|\N|\N",
        r"2|\N|[]|['r']|[]|[]|it's|true|1|\N|\N|\N",
        r#"3|\N|[]|[]|[]|[]|\N|\N|\N|30|89|{"at":5}"#,
    ];
    assert_eq!(found.replace('\t', "|"), expected.join("\n"));
    let names = "SELECT coalesce(`user.name`, `user.name_2`) FROM t WHERE id < 3 ORDER BY id";
    assert_eq!(server.sql(names), "Ann\ndotted");
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn an_inferred_table_takes_a_key_beside_its_dotted_forms_and_a_column_of_the_user_s() {
    let server = ClickHouse::start();
    let mut site = site_for(&server, QUICK);
    site.drop_file("a.log", "{\"id\":1,\"log.level\":\"info\",\"log\":\"text\"}\n");
    site.once();
    server.sql("ALTER TABLE t ADD COLUMN status Nullable(UInt8)");
    let port = site.with_admin();
    let agent = site.daemon();
    site.drop_file("b.log", "{\"id\":2,\"status\":200}\n{\"id\":3,\"status\":404}\n");
    wait_for("the rows", || server.sql("SELECT count() FROM t") == "3");
    assert_eq!(metric(port, "spoolway_sink_rows_read_again_total").unwrap_or(0), 0);
    agent.terminate().exits(0);
    let found = server.sql("SELECT `log.level`, log_2, status, _rest FROM t ORDER BY id");
    let expected = [r"info|text|\N|\N", r"\N|\N|200|\N", r#"\N|\N|\N|{"status":404}"#];
    assert_eq!(found.replace('\t', "|"), expected.join("\n"));
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn a_dropped_table_gets_its_inferred_columns_again() {
    let server = ClickHouse::start();
    let site = site_for(&server, QUICK);
    let agent = site.daemon();
    for id in [1, 2] {
        server.sql("DROP TABLE IF EXISTS t SYNC");
        site.drop_file(id.to_string(), numbered(id..id + 1));
        wait_for("the table", || server.sql("EXISTS t") == "1");
        wait_for("the row", || server.sql("SELECT count() FROM t") == "1");
        assert_eq!(server.sql("SELECT id, _rest FROM t"), format!("{id}\t\\N"));
    }
    agent.terminate().exits(0);
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn rows_follow_a_table_that_changes_and_are_never_wrapped_to_fit_it() {
    let server = ClickHouse::start();
    create(&server, "id Int64");
    let mut site = site_for(&server, &format!("input = 'json'\n{QUICK}"));
    let port = site.with_admin();
    let mut agent = site.daemon();
    site.drop_file("a.log", numbered(1..2));
    wait_for("the first row", || server.sql("SELECT count() FROM t") == "1");
    assert_eq!(metric(port, "spoolway_sink_rows_read_again_total").unwrap_or(0), 0);
    server.sql("ALTER TABLE t ADD COLUMN note String");
    site.drop_file("b.log", "{\"id\":2,\"note\":\"new\"}\n");
    agent.wait_for_log("has changed");
    assert_eq!(metric(port, "spoolway_sink_rows_read_again_total"), Some(1));
    agent.terminate().exits(0);
    assert_eq!(server.sql("SELECT * FROM t ORDER BY id"), "1\t\n2\tnew");

    site.drop_file("c.log", numbered(300..301));
    strand(&server, &site, "hold_then_stop");
    server.sql("ALTER TABLE t MODIFY COLUMN id UInt8");
    server.fault("");
    let mut agent = site.daemon();
    agent.wait_for_log("a waiting line does not fit the table (out_of_range)");
    server.sql("ALTER TABLE t MODIFY COLUMN id UInt16");
    wait_for("the waiting row", || server.sql("SELECT count() FROM t") == "3");
    agent.terminate().exits(0);
    assert_eq!(server.sql("SELECT id FROM t ORDER BY id"), "1\n2\n300");
}

#[test]
#[ignore = "needs ClickHouse's engine"]
fn a_large_batch_goes_in_several_blocks_and_a_retry_finishes_it() {
    let server = ClickHouse::start();
    let site = site_for(
        &server,
        &format!("{COLUMNS}\nroll = {{ size = 0, interval = 0, count = 260000 }}"),
    );
    site.drop_file("a.log", records(0..260_000));
    strand(&server, &site, "lose_reply_then_stop");
    let first_block: u32 = server.sql("SELECT count() FROM t").parse().unwrap();
    assert!(first_block < 260_000);
    server.fault("");
    site.once();
    assert_eq!(server.sql("SELECT count(), uniqExact(order_id) FROM t"), "260000\t260000");
}
