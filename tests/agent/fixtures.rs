//! What earlier releases stored. These folders never change: a new format gets a new one.

use std::path::Path;

use spoolway::harness::{Site, copy_folder};

/// Killed with three lines published, two intents about to be linked into a local folder,
/// two lines in an open object, a bucket awaiting its marker, and a kept file's
/// cursor. Each event has a header of its own and one common to its batch.
#[test]
fn a_version_1_data_folder_drains() {
    let mut site = Site::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/data-v1");
    copy_folder(&fixture, &site.data);
    site.source = "on_complete = 'keep'".into();
    site.sink = "path = '%Y/%{kind}-%{name}'\nfile_prefix = 'new'\nsuccess.grace = 0".into();
    site.run(&["channel", "verify"]).exits(0);
    let listed =
        site.run(&["channel", "list"]).exits(0).says("source records: a place in 1 inputs");
    listed.says("2 objects sealed").says("may have landed: /nonexistent/spoolway/2018/part.");

    site.once();
    let objects = site.object_names().into_iter().zip(site.published());
    let found: Vec<_> = objects
        .map(|(name, body)| {
            (name.rsplit_once('.').unwrap().0.to_owned(), String::from_utf8(body).unwrap())
        })
        .collect();
    let expected = [
        ("2018/part", "sale 4\nsale 5\nsale 6\n"),
        ("2018/part", "sale 7\nsale 8\nsale 9\n"),
        ("2018/sale-sales.log/new", "sale 10\nsale 11\n"),
    ];
    assert_eq!(found, expected.map(|(name, body)| (name.to_owned(), body.to_owned())));
    assert!(site.out.join("2018/_SUCCESS").exists());
}
