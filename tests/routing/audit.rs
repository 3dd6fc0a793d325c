//! The audit's books, through selectors, groups and hops.

use crate::avro::{collector, forwarder};
use crate::{SPOOL, lake, text_under};
use spoolway::harness::{Site, free_port, records, wait_for};

const BY_FIRST_WORD: &str = "interceptors = [{ type = 'columns', headers = { kind = 1 } }]";

fn audited_lake(name: &str, channel: &str) -> String {
    lake(name, channel) + "audit = true\n"
}

#[test]
fn each_channel_of_a_selector_has_its_books_and_they_add_up() {
    let mut site = Site::new();
    site.parts = Some(format!(
        "{}{}[channels.a]\n[channels.b]\n{SPOOL}channels = ['a', 'b']\n{BY_FIRST_WORD}\n\
         selector = {{ header = 'kind', mapping = {{ a = 'a', b = 'b' }}, default = [] }}",
        audited_lake("one", "a"),
        audited_lake("two", "b")
    ));
    site.drop_file("x", "a,1\nb,2\na,3\nc,4\n");
    site.once();
    site.books_of("one", &[]).pass().show(&[("read", 4), ("filtered", 2), ("published", 2)]);
    site.books_of("two", &[]).pass().show(&[("read", 4), ("filtered", 3), ("published", 1)]);
    let both = site.books_of("one", &["--sink", "two"]);
    both.pass().show(&[("read", 4), ("filtered", 1), ("published", 3)]);
}

#[test]
fn what_an_optional_channel_goes_without_is_lost_to_its_lake() {
    let mut site = Site::new();
    site.parts = Some(format!(
        "{}{}[channels.a]\n[channels.b]\ncapacity = '1MiB'\n\
         {SPOOL}channels = ['a', 'b']\noptional_channels = 'b'",
        audited_lake("one", "a"),
        audited_lake("two", "b")
    ));
    std::fs::write(site.out.join("two"), "A file is in the folder's way.").unwrap();
    site.drop_file("x", records(0..20_000));
    let agent = site.daemon();
    wait_for("the file to be read", || site.spool.join("x.COMPLETED").exists());
    std::fs::remove_file(site.out.join("two")).unwrap();
    agent.terminate();
    site.books_of("one", &[]).pass().show(&[("read", 20_000), ("published", 20_000)]);
    let published = text_under(site.out.join("two/day")).lines().count() as u64;
    let expected = [("read", 20_000), ("published", published), ("lost", 20_000 - published)];
    site.books_of("two", &[]).fail_for(&["lost"]).show(&expected);
}

#[test]
fn the_members_of_a_group_are_audited_together() {
    let mut site = Site::new();
    site.parts = Some(format!(
        "{}{}[channels.main]\ncapacity = '1MiB'\n{SPOOL}channels = 'main'\n\
         [sink_groups.out]\nsinks = ['one', 'two']\npolicy = 'round_robin'",
        audited_lake("one", "main"),
        audited_lake("two", "main")
    ));
    site.drop_file("x", records(0..30_000));
    site.once();
    assert!(["one/day", "two/day"].iter().all(|folder| site.out.join(folder).exists()));
    for name in ["out", "one"] {
        site.books_of(name, &[]).pass().show(&[("read", 30_000), ("published", 30_000)]);
    }
}

#[test]
fn an_edges_totals_reach_the_lake_with_what_its_collector_filters() {
    let port = free_port();
    let filter = |word| {
        format!("interceptors = [{{ type = 'regex_filter', regex = '{word}', exclude = true }}]\n")
    };
    let mut near = forwarder(port, "");
    near.parts = near.parts.map(|parts| parts + &filter("near"));
    let mut far = collector(port, &filter("far"));
    far.parts = far
        .parts
        .map(|parts| parts.replace("type = 'object_store'", "type = 'object_store'\naudit = true"));
    let agent = far.daemon();
    near.drop_file("a", "near\nfar\nkept\nfar\n");
    near.once();
    let expected = [("read", 4), ("filtered", 3), ("published", 1)];
    wait_for("a record", || far.books(&[]).sum("published") == 1);
    agent.terminate().exits(0);
    let books = far.books(&[]);
    books.pass().show(&expected);
    assert_eq!(books.json["sources"][0]["source"], "records");
}

#[test]
fn an_edge_that_has_lost_its_data_folder_fails_the_audit() {
    let port = free_port();
    let near = forwarder(port, "");
    let mut far = collector(port, "");
    far.parts = far
        .parts
        .map(|parts| parts.replace("type = 'object_store'", "type = 'object_store'\naudit = true"));
    for name in ["a", "b"] {
        let agent = far.daemon();
        near.drop_file(name, format!("{name}\n"));
        near.once();
        agent.terminate().exits(0);
        std::fs::remove_dir_all(near.data.join("channels")).unwrap();
    }
    far.books(&[]).fail_for(&["state lost"]).show(&[("read", 2), ("published", 2)]);
}
