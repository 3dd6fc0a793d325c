//! `audit = true` and `spoolway audit`, on one agent.

use std::fs;
use std::path::Path;

use spoolway::harness::{
    Azurite, BY_COUNT, Hdfs, Minio, Site, audit, crash_rounds, files_under, records, wait_for,
};

const TIME_FIRST: &str = "interceptors = [{ type = 'event_time', column = 1, format = 'epoch_s' }]";

fn audited() -> Site {
    let mut site = Site::new();
    site.sink = format!("{BY_COUNT}\naudit = true");
    site
}

#[test]
fn the_books_count_filters_and_fan_out_over_several_runs() {
    let mut site = audited();
    site.source = "interceptors = [{ type = 'lua', script = '''function process(event) \
        if event.body == 'drop' then return false end \
        if event.body == 'two' then return { { body = 'a' }, { body = 'b' } } end \
        return event end''' }]"
        .into();
    site.drop_file("a", "drop\ntwo\nkeep\ndrop\n");
    site.once();
    site.drop_file("b", "drop\n");
    site.once();
    let books = site.books(&["--deep"]);
    books.pass().show(&[("read", 5), ("added", 1), ("filtered", 3), ("published", 3)]);
    assert_eq!(books.json["sources"][0]["source"], "records");
    let table = site.run(&["audit", "--sink", "lake"]).exits(0).stdout;
    assert!(
        table.contains("read  added  filtered  published") && table.contains("PASSED"),
        "{table}"
    );

    let records_before = files_under(&site.out.join("_audit"));
    site.once();
    assert_eq!(files_under(&site.out.join("_audit")), records_before, "an idle run has no news");
    site.books(&["--host", "no-such-host"]).fail_for(&["no books"]);
    site.books(&["--from", "2018-04-27", "--to", "2018-04-27"]).pass().show(&[]);
    site.run(&["audit", "--sink", "lake", "--to", "2018-04-27"]).says("NOTHING TO AUDIT");
    site.books(&["--from", "2100-01-01"]).pass();
    fs::remove_dir_all(site.out.join("_audit")).unwrap();
    site.books(&["--from", "2020-01-01"]).fail_for(&["no books"]);
    site.run(&["audit", "--sink", "lake", "--from", "yesterday"]).exits(2);
}

#[test]
fn each_object_that_is_missing_changed_copied_or_unrecorded_is_named() {
    let site = audited();
    site.drop_file("a", records(0..3500));
    site.once();
    let objects = site.objects();
    fs::remove_file(&objects[0]).unwrap();
    fs::write(&objects[1], "short\n").unwrap();
    let mut flipped = fs::read(&objects[2]).unwrap();
    flipped[0] ^= 1;
    fs::write(&objects[2], flipped).unwrap();
    fs::copy(&objects[3], site.out.join("lake/copy")).unwrap();
    let planted = format!("lake/part.{}", jiff::Timestamp::now().as_millisecond() + 1000);
    fs::write(site.out.join(&planted), "planted\n").unwrap();
    fs::write(site.out.join("README"), "Another program has written this.\n").unwrap();

    let books = site.books(&[]);
    books.fail_for(&["missing", "changed", "there twice", "unrecorded"]);
    books.show(&[("read", 3500), ("published", 2500), ("lost", 1000)]);
    let problems = site.books(&["--deep"]).problems().join("\n");
    for name in
        objects[..3].iter().map(|path| path.to_str().unwrap()).chain(["lake/copy", &planted])
    {
        assert!(problems.contains(name), "{name} is not in {problems}");
    }
}

#[test]
fn an_object_that_is_gone_is_lost_unless_it_is_as_old_as_the_retention() {
    let mut site = audited();
    site.drop_file("a", records(0..2500));
    site.once();
    fs::remove_file(&site.objects()[0]).unwrap();
    site.books(&[]).fail_for(&["missing"]);
    site.sink += "\naudit_retention = '1ms'";
    let books = site.books(&[]);
    books.pass().show(&[("read", 2500), ("published", 2500)]);
    assert_eq!(books.json["objects"]["expired"], 1);
}

#[test]
fn the_books_balance_through_kills() {
    let mut site = audited();
    let sent = crash_rounds(&mut site, 6, 2500, |site, _| _ = site.books(&[]).pass());
    audit(&sent, &site.published());
    let lines = sent.iter().filter(|byte| **byte == b'\n').count() as u64;
    let books = site.books(&["--deep"]);
    books.pass().show(&[("read", lines), ("published", lines)]);
    assert_eq!(books.json["objects"]["verified"], site.objects().len());
}

#[test]
fn rejected_events_fail_the_audit_until_they_are_replayed() {
    let mut site = Site::new();
    site.source = TIME_FIRST.into();
    site.sink = "audit = true\nsuccess = {}\nformat = 'parquet'\n\
                 columns = [{ name = 'at', type = 'int64' }, { name = 'price', type = 'int64' }]"
        .into();
    site.drop_file("a", "1524787200,1\n1524787201,n/a\n1524787202,void\n");
    site.once();
    let books = site.books(&["--deep"]);
    books.fail_for(&["rejected"]).show(&[("read", 3), ("published", 1), ("rejected", 2)]);
    let bucket = &books.json["buckets"][0];
    assert_eq!((&bucket["bucket"], &bucket["complete"]), (&"2018-04-27".into(), &true.into()));
    assert_eq!(bucket["rejected"], 2);

    site.source = TIME_FIRST.replace(
        "}]",
        "}, { type = 'search_replace', regex = 'n/a', replacement = '0' }, \
         { type = 'regex_filter', regex = 'void', exclude = true }]",
    );
    site.run(&["replay", "--sink", "lake"]).exits(0);
    let books = site.books(&["--deep"]);
    books.pass().show(&[("read", 3), ("published", 2), ("filtered", 1)]);
    assert_eq!((books.sum("replayed"), &books.json["buckets"][0]["rejected"]), (2, &0.into()));
}

#[test]
fn a_refused_line_is_lost_and_a_blank_line_of_json_is_filtered() {
    let mut site = audited();
    site.source = "max_line = 40".into();
    site.sink += "\nformat = 'parquet'\ninput = 'json'\ncolumns = [{ name = 'a', type = 'int64' }]";
    site.drop_file("a", format!("{{\"a\":1}}\n\n{}\n", "x".repeat(100)));
    site.run(&["run", "--once"]);
    let expected = [("read", 3), ("published", 1), ("filtered", 1), ("lost", 1)];
    site.books(&[]).fail_for(&["lost"]).show(&expected);
}

#[test]
fn what_was_published_without_books_is_no_fault() {
    let mut site = Site::new();
    site.run(&["audit", "--sink", "lake"]).exits(2).says("audit = true");
    for (round, is_on) in [false, true, false, true].into_iter().enumerate() {
        site.sink = format!("{BY_COUNT}\naudit = {is_on}");
        site.drop_file(round.to_string(), "the same line\n");
        site.once();
    }
    let books = site.books(&["--deep"]);
    books.pass().show(&[("read", 2), ("published", 2)]);
    assert_eq!(books.json["objects"]["before_the_books"], 2);
}

#[test]
fn events_in_a_wiped_data_folder_are_on_their_way_until_it_is_replaced() {
    let site = audited();
    site.drop_file("a", records(0..400));
    let agent = site.daemon();
    wait_for("a record of the totals", || site.books(&[]).sum("read") == 400);
    agent.kill();
    site.books(&[]).pass().show(&[("read", 400), ("on_their_way", 400)]);
    fs::remove_dir_all(site.data.join("channels")).unwrap();
    fs::remove_dir_all(&site.spool).and_then(|()| fs::create_dir(&site.spool)).unwrap();
    site.drop_file("b", records(0..7));
    site.once();
    let expected = [("read", 407), ("published", 7), ("lost", 400)];
    site.books(&[]).fail_for(&["lost", "state lost"]).show(&expected);
}

#[test]
fn a_file_that_cannot_be_read_to_its_end_fails_the_audit() {
    let site = audited();
    site.drop_file("a", "one\n");
    site.drop_file("cut.gz", b"\x1f\x8b\x08\0");
    site.run(&["run", "--once"]).exits(1);
    let books = site.books(&[]);
    books.fail_for(&["lost"]).show(&[("read", 1), ("published", 1)]);
    assert_eq!(books.sum("broken_files"), 1);
}

#[test]
fn a_new_data_folder_passes_unless_the_files_are_read_again() {
    let mut site = audited();
    site.drop_file("a", "one\n");
    site.once();
    fs::remove_dir_all(site.data.join("channels")).unwrap();
    site.source = "on_complete = 'keep'".into();
    fs::remove_file(site.spool.join("a.COMPLETED")).unwrap();
    site.drop_file("b", "two\n");
    site.once();
    let books = site.books(&[]);
    assert!(books.pass().json["notes"].to_string().contains("new data folder"));
    fs::remove_dir_all(site.data.join("channels")).unwrap();
    site.once();
    site.books(&[]).fail_for(&["there twice"]);
}

#[test]
fn a_restored_data_folder_is_named_and_its_books_add_up() {
    let site = audited();
    let backup = site.root().join("backup");
    site.drop_file("a", records(0..20));
    site.once();
    let copy = std::process::Command::new("cp").arg("-a").arg(&site.data).arg(&backup).status();
    assert!(copy.unwrap().success());
    site.drop_file("b", records(20..50));
    site.once();
    fs::remove_dir_all(&site.data).and_then(|()| fs::rename(&backup, &site.data)).unwrap();
    site.drop_file("c", records(50..51));
    site.once();
    let books = site.books(&[]);
    books.fail_for(&["state lost"]).show(&[("read", 51), ("published", 51)]);
    assert!(books.problems()[0].contains("up to 30 events"));
}

#[test]
fn an_event_that_is_replayed_twice_is_repeated_and_one_that_is_given_up_is_lost() {
    let mut site = audited();
    site.source = "interceptors = [{ type = 'json' }]".into();
    site.drop_file("a", "one\n");
    site.once();
    site.source.clear();
    site.run(&["replay", "--sink", "lake"]).exits(0);
    fs::remove_dir_all(site.data.join("channels")).unwrap();
    site.run(&["replay", "--sink", "lake", "--adopt"]).exits(0);
    let books = site.books(&[]);
    books.show(&[("read", 1), ("repeated", 1), ("published", 2)]);
    assert!(books.problems().iter().any(|problem| problem.starts_with("there twice: 1 event")));

    let mut site = audited();
    site.source = "interceptors = [{ type = 'json' }]".into();
    site.drop_file("a", "one\n");
    site.once();
    fs::remove_dir_all(site.out.join("_rejected")).unwrap();
    site.books(&[]).fail_for(&["lost"]).show(&[("read", 1), ("lost", 1)]);
}

#[test]
fn damage_in_a_channel_is_missed_to_the_event() {
    let mut site = audited();
    site.strand("a", b"destroyed\nwith it\n".to_vec());
    site.strand("b", b"intact\n".to_vec());
    let segments = files_under(&site.data.join("channels/records"));
    let segment = segments.iter().find(|path| path.to_string_lossy().ends_with(".wal2")).unwrap();
    let mut bytes = fs::read(segment).unwrap();
    let at = bytes.windows(9).position(|window| window == b"destroyed").unwrap();
    bytes[at] ^= 1;
    fs::write(segment, bytes).unwrap();
    site.run(&["run", "--once"]);
    assert_eq!(site.text(), "intact\n");
    site.books(&[]).fail_for(&["lost"]).show(&[("read", 3), ("published", 1), ("lost", 2)]);
}

/// The fixture is a lake that a release with records of version 1 has written.
#[test]
fn records_of_version_1_are_read() {
    let mut site = Site::new();
    site.url =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/audit-v1").display().to_string();
    site.sink = "audit = true\naudit_retention = 0".into();
    let books = site.books(&["--deep"]);
    books.fail_for(&["rejected"]);
    books.show(&[("read", 6), ("filtered", 1), ("published", 4), ("rejected", 1)]);
    assert_eq!((books.sum("replayed"), &books.json["objects"]["verified"]), (1, &3.into()));
}

/// Audits all time and then a span that begins today, whose folders are listed one by one.
fn audit_remote_store(site: &mut Site) {
    site.sink += "\npath = 't=%H:%M'\nroll.count = 1000\naudit = true";
    let today = jiff::Timestamp::now().strftime("%F").to_string();
    site.drop_file("a", records(0..2500));
    site.once();
    for flags in [&["--deep"][..], &["--deep", "--from", &today]] {
        let books = site.books(flags);
        books.pass().show(&[("read", 2500), ("published", 2500)]);
        assert_eq!(books.json["objects"]["verified"], books.json["objects"]["recorded"]);
    }
}

#[test]
#[ignore = "needs MinIO"]
fn books_are_kept_in_s3() {
    let minio = Minio::start();
    let mut site = Site::new();
    site.url = "s3://logs".into();
    site.sink = Minio::store_key(minio.port);
    audit_remote_store(&mut site);
    let objects = minio.objects();
    let (name, _) = objects.iter().find(|(name, _)| name.starts_with("t=")).unwrap();
    minio.put(name, b"replaced\n");
    site.books(&[]).fail_for(&["changed"]);
}

#[test]
#[ignore = "needs Hadoop's jars"]
fn books_are_kept_in_hdfs() {
    let hdfs = Hdfs::start();
    let mut site = Site::new();
    site.url = hdfs.url("/shop");
    site.sink = String::new();
    audit_remote_store(&mut site);
}

#[test]
#[ignore = "needs Azurite"]
fn books_are_kept_in_azure() {
    let azurite = Azurite::start();
    let mut site = Site::new();
    site.url = "az://logs/shop".into();
    site.sink = azurite.store_key("account_key", Azurite::KEY);
    audit_remote_store(&mut site);
}
