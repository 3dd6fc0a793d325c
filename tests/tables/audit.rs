//! The audit of an Iceberg table, before and after an engine has changed it.

use crate::iceberg::site;
use spoolway::harness::catalog::Catalog;
use spoolway::harness::engines::rows_of;
use spoolway::harness::files_under;

#[test]
#[ignore = "needs Iceberg's jars, pyiceberg and Spark"]
fn a_compacted_table_balances_and_one_that_has_lost_rows_does_not() {
    let catalog = Catalog::start(None);
    let site = site(&catalog.url, "columns = [{ name = 'id', type = 'long' }]\naudit = true");
    let mut began = jiff::Timestamp::now();
    for (name, lines) in [("a", "1\n2\n"), ("b", "3\n"), ("c", "4\n5\n")] {
        site.drop_file(name, lines);
        began = jiff::Timestamp::now();
        site.once();
    }
    let books = site.books(&["--deep"]);
    books.pass().show(&[("read", 5), ("published", 5)]);
    assert_eq!(books.json["objects"]["verified"], 3);
    let summary = &catalog.python(
        "summary = catalog.load_table('shop.t').current_snapshot().summary\n\
         show('summary', [{'id': 0, 'until': summary['spoolway.complete-until']}])",
    )[0][0];
    let until: jiff::Timestamp = summary["until"].as_str().unwrap().parse().unwrap();
    assert!(began.as_millisecond() <= until.as_millisecond() && until <= jiff::Timestamp::now());

    rows_of(catalog.spark(&[
        "CALL r.system.rewrite_data_files(table => 'shop.t', options => map('rewrite-all', 'true'))",
        "CALL r.system.expire_snapshots('shop.t', TIMESTAMP '2100-01-01 00:00:00', 1)",
        "SELECT 0 AS id",
    ]));
    site.drop_file("d", "6\n");
    site.once();
    let books = site.books(&["--deep"]);
    books.pass().show(&[("read", 6), ("published", 6)]);
    assert_eq!(books.json["objects"]["compacted"], 3);

    catalog.python("catalog.load_table('shop.t').delete('id = 2')\nscan()");
    assert!(site.books(&[]).fail_for(&["missing"]).problems()[0].contains("lacks 1 rows"));
    let mut files = files_under(catalog.folder.path());
    files.retain(|path| path.extension().is_some_and(|extension| extension == "parquet"));
    files.iter().for_each(|path| std::fs::remove_file(path).unwrap());
    site.books(&[]).fail_for(&["missing"; 3]).show(&[("read", 6), ("published", 5), ("lost", 1)]);
    let books = site.books(&["--from", "2020-01-01"]);
    assert!(books.problems().iter().any(|problem| problem.contains("the table lists")));
}

#[test]
#[ignore = "needs Iceberg's jars and Spark"]
fn a_row_that_is_deleted_by_position_is_missed_and_an_updated_row_is_not() {
    let catalog = Catalog::start(None);
    let mut site = site(&catalog.url, "columns = [{ name = 'id', type = 'long' }]\naudit = true");
    site.drop_file("a", "1\n2\n3\n4\n");
    site.once();
    rows_of(catalog.spark(&[
        "ALTER TABLE r.shop.t SET TBLPROPERTIES \
         ('write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read')",
        "UPDATE r.shop.t SET id = 9 WHERE id = 1",
        "DELETE FROM r.shop.t WHERE id = 2",
        "SELECT 0 AS id",
    ]));
    assert!(site.books(&[]).fail_for(&["missing"]).problems()[0].contains("lacks 1 rows"));
    site.parts = site
        .parts
        .take()
        .map(|parts| parts.replace("audit = true", "audit = true\naudit_retention = '1ms'"));
    site.books(&[]).pass();
}

#[test]
#[ignore = "needs Iceberg's jars and Spark"]
fn rows_are_missed_in_their_partition_after_the_snapshots_have_expired() {
    let catalog = Catalog::start(None);
    let columns = "columns = [{ name = 'id', type = 'long' }, { name = 'at', type = 'date' }, \
                   { name = 'shop', type = 'string' }]";
    let site =
        site(&catalog.url, &format!("{columns}\npartition_by = ['day(at)', 'shop']\naudit = true"));
    let lines = |first: u32| {
        let keys = ["2018-04-27,a b", "2018-04-27,a b", "2018-04-28,a b", "2018-04-28,é"];
        (first..).zip(keys).map(|(id, key)| format!("{id},{key}\n")).collect::<Vec<_>>().concat()
    };
    for first in [1, 5] {
        site.drop_file(first.to_string(), lines(first));
        site.once();
    }
    let expire = "CALL r.system.expire_snapshots('shop.t', TIMESTAMP '2100-01-01 00:00:00', 1)";
    rows_of(catalog.spark(&[
        "CALL r.system.rewrite_data_files(table => 'shop.t', options => map('rewrite-all', 'true'))",
        expire,
        "SELECT 0 AS id",
    ]));
    let spans = [&[][..], &["--from", "2020-01-01"]];
    for span in spans {
        site.books(span).pass().show(&[("read", 8), ("published", 8)]);
    }
    rows_of(catalog.spark(&[
        "ALTER TABLE r.shop.t SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')",
        "DELETE FROM r.shop.t WHERE id = 2",
        "DELETE FROM r.shop.t WHERE shop = 'é'",
        "INSERT INTO r.shop.t SELECT id, DATE '2019-01-01', 'other' FROM range(10)",
        expire,
        "SELECT 0 AS id",
    ]));
    for span in spans {
        let books = site.books(span);
        books.fail_for(&["missing"; 3]).show(&[("read", 8), ("published", 6), ("lost", 2)]);
        assert!(books.problems().iter().any(|problem| problem.contains("lacks 1 rows")));
    }
}
