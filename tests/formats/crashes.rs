//! kill -9 in mid-flow.

use std::io::Read;

use spoolway::harness::readers::{COLUMNS, EVENT_TIME, assert_same_records};
use spoolway::harness::{Site, audit, crash_rounds};

fn site_by_event_time(format: &str) -> Site {
    let mut site = Site::new();
    site.source = EVENT_TIME.into();
    site.sink = format!("path = '%Y-%m-%d/%H'\nround = '6h'\nroll.count = 500\n{format}");
    site
}

#[test]
#[ignore = "kills the agent many times, which is slow"]
fn compressed_buckets_by_event_time_survive_kills_and_a_change_of_codec() {
    let mut site = site_by_event_time("compression = 'gzip'");
    let sent = crash_rounds(&mut site, 15, 3000, |site, _| {
        let (old, new) =
            if site.sink.contains("gzip") { ("gzip", "zstd") } else { ("zstd", "gzip") };
        site.sink = site.sink.replace(old, new);
    });
    let mut objects = Vec::new();
    for (name, bytes) in site.object_names().iter().zip(site.published()) {
        let mut text = String::new();
        if name.ends_with(".gz") {
            flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut text)
        } else {
            zstd::Decoder::new(&bytes[..]).unwrap().read_to_string(&mut text)
        }
        .unwrap();
        for line in text.lines() {
            let second: i64 = line.split(',').nth(3).unwrap().parse().unwrap();
            let bucket = jiff::Timestamp::from_second(second - second % (6 * 3600)).unwrap();
            assert!(name.starts_with(&bucket.strftime("%F/%H/").to_string()), "{line} in {name}");
        }
        objects.push(text.into_bytes());
    }
    audit(&sent, &objects);
}

#[test]
#[ignore = "needs DuckDB"]
fn parquet_survives_kills() {
    let mut site = site_by_event_time(&format!("format = 'parquet'\n{COLUMNS}"));
    let sent = crash_rounds(&mut site, 15, 3000, |_, _| {});
    let csv = site.root().join("sent.csv");
    std::fs::write(&csv, sent).unwrap();
    assert_same_records(&format!("{}/**", site.out.display()), csv.to_str().unwrap());
}
