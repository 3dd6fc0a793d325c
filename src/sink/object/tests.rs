//! Tests the names of objects against what Flume 1.11 gives, and where they differ on purpose.

use std::cell::RefCell;
use std::path::Path;

use proptest::prelude::*;

use super::ObjectSinkOptions;
use super::naming::{Calendar, Template, Unit};
use super::planning::Placer;
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf};
use crate::format::take_row;
use crate::options::{Section, Zone};
use crate::telemetry::{Role, Stats};
use crate::testing::seeded;

/// These instants are 2024-03-05 07:08:09.123 and 2023-12-31 23:59:59.999, in UTC.
const A: &str = "1709622489123";
const B: &str = "1704067199999";
/// This instant is 2001-09-09 01:46:40 UTC.
const ARRIVAL_MS: i64 = 1_000_000_000_000;

/// Returns the event's folder, or else why the config or the event was refused.
fn folder(keys: &str, path: &str, headers: &[(&str, &[u8])]) -> String {
    let text =
        format!("url = '/out'\nfile_prefix = 'x'\npath = {}\n{keys}", toml::Value::from(path));
    let table = toml::de::DeTable::parse(&text).unwrap().into_inner();
    let warnings = RefCell::default();
    let Ok(options) = Section::root(table, Path::new("/"), &warnings).parse::<ObjectSinkOptions>()
    else {
        return "config error".to_owned();
    };
    let mut own = HeaderBuf::default();
    headers.iter().for_each(|(name, value)| own.set(name, value));
    let mut placer = Placer::new(&options, &|word| Ok(format!("{word:?}"))).unwrap();
    let bucket = &placer.place(&Event { own: own.view(), ..Event::default() }, ARRIVAL_MS).bucket;
    bucket
        .rejected
        .clone()
        .unwrap_or_else(|| bucket.stem.rsplit_once('/').unwrap_or_default().0.to_owned())
}

#[test]
fn escapes_rounding_and_zones() {
    for (timestamp, round, zone, path, expected) in [
        (A, "", "UTC", "%Y-%m-%d/%H%M%S", "2024-03-05/070809"),
        (A, "", "UTC", "%y %n %e %k %l %I %p %j", "24 3 5 7 7 07 AM 065"),
        (A, "", "UTC", "%a %A %b %B", "Tue Tuesday Mar March"),
        (A, "", "UTC", "%c", "Tue Mar 5 07:08:09 2024"),
        (A, "", "UTC", "%D %z", "03/05/24 +0000"),
        (A, "", "UTC", "%s %t", "1709622489 1709622489123"),
        (B, "", "Asia/Tokyo", "%Y%m%d%H %j", "2024010108 001"),
        (A, "", "America/Los_Angeles", "%d %H %l%p %z", "04 23 11PM -0800"),
        (A, "", "UTC+8", "%H %z", "config error"),
        (A, "", "GMT+8", "%H %z", "15 +0800"),
        (A, "", "-03:30", "%H%M %z", "0338 -0330"),
        (A, "5s", "UTC", "%M%S %s", "0805 1709622485"),
        (A, "5m", "UTC", "%H%M%S %t", "070500 1709622489123"),
        (B, "7m", "UTC", "%H%M %s", "2356 1704066960"),
        (B, "45m", "UTC", "%H%M", "2345"),
        (A, "60m", "UTC", "%H%M", "0700"),
        (B, "5h", "UTC", "%H%M %s", "2000 1704052800"),
        (A, "24h", "UTC", "%H %k %I %p", "00 0 12 AM"),
        (A, "1h", "Asia/Kolkata", "%H%M %s", "1200 1709620200"),
        (A, "10m", "Asia/Kathmandu", "%H%M %z", "1250 +0545"),
        ("1730612100000", "10m", "America/New_York", "%H%M %z %s", "0130 -0500 1730615400"),
        ("1710055800000", "2h", "America/New_York", "%H%M %z", "0300 -0400"),
        (A, "1 fortnight", "UTC", "%H%M%S", "config error"),
        (A, "90s", "UTC", "%H%M%S", "config error"),
        (A, "", "UTC", "%%Y a%qb%F", "%Y ab"),
        ("", "", "UTC", "%-d/%{a b}/%{}/5%", "%-d/%{a b}/%{}/5%"),
        ("", "", "UTC", "%%/%Y", "%/2001"),
        ("1709622489.1", "", "UTC", "%t", "bad_timestamp"),
        ("-1", "", "UTC", "%Y", "bad_timestamp"),
        ("9223372036854775807", "", "UTC", "%Y", "bad_timestamp"),
        ("unused", "", "UTC", "fixed", "fixed"),
        ("1709622489", "", "UTC", "%Y-%m-%d", "1970-01-20"),
        ("0", "", "UTC", "%Y", "1970"),
        ("0", "1m", "UTC", "%Y", "bad_timestamp"),
        (A, "", "UTC", "%[host]", "config error"),
        (A, "", "UTC", "/%[LocalHost]//%[ip]/%[fqdn]/", "Name/Address/FullName"),
    ] {
        let round = if round.is_empty() { String::new() } else { format!("round = '{round}'") };
        let headers = [("timestamp", timestamp.as_bytes())];
        let found = folder(
            &format!("time_zone = '{zone}'\n{round}"),
            path,
            &headers[..usize::from(!timestamp.is_empty())],
        );
        assert_eq!(found, expected, "{path} at {timestamp}");
    }
    assert_eq!(folder("time = 'arrival'", "%Y", &[("timestamp", b"unused")]), "2001");
}

#[test]
fn a_header_value_stays_one_visible_segment() {
    for (path, value, expected) in [
        ("%{h}/%{x}/z", &b"$1/%Y"[..], "$1%2F%25Y/none/z"),
        ("%{h}", b"../x", "%2E.%2Fx"),
        ("%{h}", b"_x", "%5Fx"),
        ("a=%{h}", b"_x.y", "a=_x.y"),
        ("%{h}_log", b"", "%5Flog"),
        (".%{h}", b".", "none"),
        ("%{h}", "北京\\\t\u{85}".as_bytes(), "北京%5C%09%C2%85"),
        ("%{h}", b"\xff", "%FF"),
        ("%{h}", &[b'x'; 256], "name_too_long"),
    ] {
        assert_eq!(folder("", path, &[("h", value)]), expected);
    }
}

/// Each event's folder and row, with the dropped keys and the columns that the lines call for.
fn placed(keys: &str, batch: &Batch, wants_help: bool) -> impl PartialEq + use<> {
    let text = format!("url = '/out'\npath = '%{{h}}'\nformat = 'parquet'\ninput = 'json'\n{keys}");
    let table = toml::de::DeTable::parse(&text).unwrap().into_inner();
    let warnings = RefCell::default();
    let options = Section::root(table, Path::new("/"), &warnings).parse::<ObjectSinkOptions>();
    let Ok(options) = options else { panic!("the config has a mistake") };
    let limits = options.inference_limits();
    let mut placer = Placer::new(&options, &|word| Ok(format!("{word:?}"))).unwrap();
    placer.set_format(options.format.extended_for(batch.iter().take(3), &limits).unwrap());
    *placer.observations() = options.format.inferred().map(|_| Default::default());
    placer.wants_help = wants_help;
    let mut rest = batch.clone();
    let mut events = Vec::new();
    while rest.events > 0 {
        for placed in placer.split(&rest.clone(), ARRIVAL_MS).unwrap() {
            let (placement, mut rows) = placer.outcome(&placed);
            for _ in 0..placed.run.events {
                events
                    .push((placement.bucket.stem.clone(), take_row(&mut rows).map(<[u8]>::to_vec)));
            }
            rest.drop_front(placed.run);
        }
    }
    let stats = Stats::new(Role::Sink, "lake");
    placer.report_dropped_keys(&stats);
    let tallies = placer.observations().take().unwrap_or_default();
    (
        events,
        stats.dropped_keys(),
        tallies.unfitting_lines(),
        tallies.propose(&Default::default(), &limits),
    )
}

#[test]
fn help_from_other_cores_changes_no_outcome() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut batch = BatchBuilder::default();
    for id in 0..6000 {
        let body = match rng.u16(..1000) {
            0..2 => format!(r#"{{"id":{id},"rare":true}}"#),
            2..20 => "not JSON".to_owned(),
            20..30 => String::new(),
            _ => format!(r#"{{"id":{id},"text":"{}"}}"#, "x".repeat(rng.usize(..200))),
        };
        let mut own = HeaderBuf::default();
        own.set("h", &[rng.u8(b'a'..b'd')]);
        let rejected = (rng.u8(..100) == 0).then_some("earlier");
        batch.push(Event { body: body.as_bytes(), own: own.view(), rejected, ..Event::default() });
    }
    let batch = batch.finish(HeaderBuf::default());
    for keys in ["", "columns = [{ name = 'id', type = 'int64' }]"] {
        assert!(placed(keys, &batch, true) == placed(keys, &batch, false), "{keys}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_value_leaves_its_segment(value in prop::collection::vec(prop::sample::select(&b"./_%\\\0\nab\xc3\xa9"[..]), 0..12)) {
        let found = folder("", "%{h}", &[("h", &value)]);
        prop_assert!(!found.contains(['/', '\\']) && !found.starts_with(['.', '_']));
        prop_assert!(object_store::path::Path::parse(&found).is_ok());
        let decoded: Vec<u8> = percent_encoding::percent_decode_str(&found).collect();
        prop_assert_eq!(decoded, if value.is_empty() { b"none".to_vec() } else { value });
    }

    #[test]
    fn any_template_is_refused_or_gives_a_clean_path(text in "[%{}\\[\\]/.hYDq_é ]{0,12}") {
        let found = folder("", &text, &[("h", b".")]);
        prop_assert_eq!(found == "config error", text.parse::<Template>().is_err());
        prop_assert!(found.is_empty() || found.split('/').all(|segment| !matches!(segment, "" | "." | "..")));
    }

    /// The placer remembers names by cell, so a cell must never span two names.
    #[test]
    fn a_cell_has_one_name_and_lasts_until_its_end(
        zone in prop::sample::select(&["America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"][..]),
        round in prop::option::of(prop::sample::select(&["7s", "7m", "45m", "5h"][..])),
        (unit, pattern) in prop::sample::select(&[(Unit::Minute, "%F %R %z"), (Unit::Hour, "%F %H %z"), (Unit::Day, "%F")][..]),
        near in prop::sample::select(&[1_710_054_000_000_i64, 1_730_613_600_000, 1_712_415_600_000][..]),
        offset_ms in -9_000_000..9_000_000_i64,
        gap_ms in 0..4_000_000_i64,
    ) {
        let calendar = Calendar::new(zone.parse::<Zone>().unwrap().0, round.map(|text| text.parse().unwrap()), unit);
        let name = |ms| calendar.rounded(ms).unwrap().strftime(pattern).to_string();
        let first = near + offset_ms;
        let second = first + gap_ms;
        prop_assert!(calendar.end(first) > Some(first));
        if calendar.cell(first) == calendar.cell(second) {
            prop_assert_eq!(name(first), name(second));
            prop_assert!(calendar.end(first) > Some(second));
        }
    }
}

#[test]
fn a_name_that_is_too_long_is_rejected_under_each_day_of_arrival() {
    const DAY_MS: i64 = 86_400_000;
    let text = "url = '/out'\npath = '%{long}'";
    let table = toml::de::DeTable::parse(text).unwrap().into_inner();
    let warnings = RefCell::default();
    let options = Section::root(table, Path::new("/"), &warnings).parse::<ObjectSinkOptions>();
    let mut placer = Placer::new(&options.ok().unwrap(), &|_| Ok("host".to_owned())).unwrap();
    let mut own = HeaderBuf::default();
    own.set("long", &[b'x'; 300]);
    for (arrival_ms, date) in [(ARRIVAL_MS, "2001-09-09"), (ARRIVAL_MS + DAY_MS, "2001-09-10")] {
        let placement = placer.place(&Event { own: own.view(), ..Event::default() }, arrival_ms);
        assert!(placement.bucket.stem.starts_with(&format!("{date}/name_too_long")));
        assert!(placement.ends_ms > Some(arrival_ms));
    }
}

#[test]
fn a_marker_waits_for_the_second_pass_when_the_clocks_go_back() {
    /// 2023-10-29 01:00 UTC, when Berlin's clocks went from 03:00 back to 02:00.
    const CHANGE_MS: i64 = 1_698_541_200_000;
    const MINUTE_MS: i64 = 60_000;
    // Each case has the minutes from the change to the event, and to the end of its bucket.
    for (keys, event_minutes, end_minutes) in [
        ("path = '%H'", -90, -60),
        ("path = '%H'", -30, 60),
        ("path = '%H'", 30, 60),
        ("path = '%H%M'", -30, 31),
        ("path = '%H'\nround = '6h'", -90, 240),
        ("path = '%H%z'", -30, 0),
        ("path = '%d'", -30, 22 * 60),
    ] {
        let text =
            format!("url = '/out'\ntime_zone = 'Europe/Berlin'\nsuccess.grace = '1s'\n{keys}");
        let table = toml::de::DeTable::parse(&text).unwrap().into_inner();
        let warnings = RefCell::default();
        let options = Section::root(table, Path::new("/"), &warnings).parse::<ObjectSinkOptions>();
        let mut placer = options.unwrap().placer_without_lookups().unwrap();
        let placement = placer.place(&Event::default(), CHANGE_MS + event_minutes * MINUTE_MS);
        let ends_ms = placement.folder.as_ref().unwrap().ends_ms;
        assert_eq!(ends_ms, CHANGE_MS + end_minutes * MINUTE_MS, "{keys} at {event_minutes}");
    }
}
