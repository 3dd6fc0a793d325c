use jiff::tz::TimeZone;
use serde_json::{Value, from_value, json};

use super::*;
use crate::event::{Event, HeaderBuf};

/// From the keys of a config, in Berlin unless they say otherwise.
fn reader(keys: Value) -> Result<TimeReader, String> {
    fn key<T: serde::de::DeserializeOwned>(keys: &Value, name: &str) -> Result<T, String> {
        from_value(keys[name].clone()).map_err(|error| error.to_string())
    }
    TimeReader::new(TimeRules {
        formats: key(&keys, "format")?,
        zone: TimeZone::get(keys["time_zone"].as_str().unwrap_or("Europe/Berlin")).unwrap(),
        locale: key(&keys, "locale")?,
        default_date: key(&keys, "default_date")?,
        min_year: None,
        max_year: None,
        is_data: keys["is_data"] == true,
        has_clock: true,
    })
}

/// The time in UTC, or the reason and the detail. It is just after New Year 2019.
fn read_in_file(keys: Value, text: &str, file: &str) -> String {
    let new_year = "2019-01-01T00:00:05Z".parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let mut headers = HeaderBuf::default();
    headers.set("file", file.as_bytes());
    let event = Event { own: headers.view(), ..Event::default() };
    match reader(keys).unwrap().read_in(&event, text.as_bytes(), new_year) {
        Ok(micros) => jiff::Timestamp::from_microsecond(micros).unwrap().to_string(),
        Err(why) => format!("{}: {}", why.reason, why.detail),
    }
}

#[track_caller]
fn reads(keys: Value, text: &str, expected: &str) {
    let found = read_in_file(keys.clone(), text, "");
    assert!(found.contains(expected), "{text} with {keys}: {found}");
}

#[test]
fn times_are_read_in_every_format() {
    for (format, text, expected) in [
        ("epoch_s", " 1524792841.4965 ", "2018-04-27T01:34:01.4965Z"),
        ("EPOCH_MS", "1524792841496", "2018-04-27T01:34:01.496Z"),
        ("epoch_us", "1524792841496001", "2018-04-27T01:34:01.496001Z"),
        ("epoch_ns", "1524792841496001999", "2018-04-27T01:34:01.496001Z"),
        ("rfc3339", "2018-04-27t09:34:01.5+08:00", "2018-04-27T01:34:01.5Z"),
        ("rfc3339", "2018-04-27 03:34:01", "2018-04-27T01:34:01Z"),
        ("rfc3339", "2018-10-28 02:30:00", "2018-10-28T00:30:00Z"),
        ("rfc3339", "2018-03-25 02:30:00", "2018-03-25T01:30:00Z"),
        ("%d/%b/%Y:%H:%M:%S %z", "27/APR/2018:09:34:01 +0800", "2018-04-27T01:34:01Z"),
        ("%FT%T%z", "2018-04-27T09:34:01+08:00", "2018-04-27T01:34:01Z"),
        ("%FT%T%z", "2018-04-27T01:34:01Z", "2018-04-27T01:34:01Z"),
        ("%F %T,%f %Q", "2018-04-27 09:34:01,25 Asia/Shanghai", "2018-04-27T01:34:01.25Z"),
        ("%Y%m%d", "20180427", "2018-04-26T22:00:00Z"),
        ("%s", "1524792841", "2018-04-27T01:34:01Z"),
        ("%b %e %T", "Dec 31 23:59:59", "2018-12-31T22:59:59Z"),
        ("%b %e %T", "Jan  1 01:00:00", "2019-01-01T00:00:00Z"),
        ("epoch_s", "0", "implausible_year"),
        ("epoch_s", "1524792841496", "implausible_year"),
        ("epoch_ms", "1524792841", "implausible_year"),
        ("%d/%m/%Y", "27/04/18", "implausible_year"),
        ("epoch_s", "", "bad_time"),
        ("%F", "2018-02-30", "bad_time"),
        ("%F", "2018-02-03 and more", "bad_time"),
        ("%F %T%.f", "2018-04-27 03:34:01,777", "2018-04-27T01:34:01.777Z"),
        ("%F %T%.3f %z", "2018-04-27 01:34:01,777 Z", "2018-04-27T01:34:01.777Z"),
        ("%d-%b-%Y", "15-Sept-2018", "2018-09-14T22:00:00Z"),
        ("%a %b %e %T", "Mon Dec 31 23:59:59", "2018-12-31T22:59:59Z"),
    ] {
        reads(json!({ "format": format }), text, expected);
    }
}

#[test]
fn the_spellings_of_common_programs_are_read() {
    for (format, text) in [
        ("epoch_s", "1.7096292E9"),
        ("epoch_ms", "1.7096292e+12"),
        ("epoch_ns", "1.7096292e18"),
        ("rfc3339", "2024-03-05 10:00:00 +0100"),
        ("rfc3339", "2024-03-05 04:00:00.000 -05:00"),
        ("rfc3339", "2024-03-05 12:00:00 +0300 MSK m=+0.000012"),
        ("rfc3339", "2024-03-05 09:00:00 UTC"),
        ("rfc3339", "2024-03-05 10:00:00 +0100 CET"),
        ("rfc3339", "2024-03-05 09:00:00 GMT"),
        ("rfc3339", "2024-03-05 09:00:00 Z"),
        ("rfc3339", "2024-03-05T17:00:00[Asia/Shanghai]"),
    ] {
        reads(json!({ "format": format }), text, "2024-03-05T09:00:00Z");
    }
    for text in ["2024-03-05 10:00:00 PM", "2024-03-05 10:00:00+01 UTC", "2024-03-05 10:00 +1 a b"]
    {
        reads(json!({ "format": "rfc3339" }), text, "bad_time");
    }
    for text in ["1e", "e9", "1e999999999999", "1e-9"] {
        reads(json!({ "format": "epoch_s" }), text, "bad_time");
    }
}

#[test]
fn the_first_and_last_days_are_data_but_place_no_event() {
    for (text, expected) in [
        ("0001-01-01T00:00:00Z", "0001-01-01T00:00:00Z"),
        ("0001-01-01 00:00:00 +0000 UTC", "0001-01-01T00:00:00Z"),
        ("9999-12-31T23:59:59.999999Z", "9999-12-31T23:59:59.999999Z"),
        ("9999-12-31", "9999-12-30T23:00:00Z"),
    ] {
        let data = reader(json!({ "format": "rfc3339", "is_data": true })).unwrap();
        let micros = data.read(text.as_bytes(), Context::default()).unwrap();
        let mut written = Vec::new();
        TimeFormat::Rfc3339.write(&mut written, micros, &TimeZone::UTC).unwrap();
        assert_eq!(str::from_utf8(&written), Ok(expected));
        reads(json!({ "format": "rfc3339" }), text, "implausible_year");
    }
    reads(json!({ "format": "%d/%m/%Y", "is_data": true }), "01/01/01", "implausible_year");
}

#[test]
fn a_rejection_suggests_the_formats_that_fit() {
    for (format, text, expected) in [
        ("rfc3339", "1.722557265E9", r#"fits the format "epoch_s""#),
        ("epoch_s", "1722557265000", r#"fits the format "epoch_ms""#),
        ("rfc3339", "03/05/2024", r#"fits the format "%d/%m/%Y" or "%m/%d/%Y""#),
        ("rfc3339", "Tue, 05 Mar 2024 10:00:00 +0100", r#"fits the format "%a, %d %b"#),
    ] {
        reads(json!({ "format": format }), text, expected);
    }
}

#[test]
fn the_first_format_that_fits_counts() {
    let keys = json!({ "format": ["%d.%m.%Y", "epoch_s", "epoch_ms", "rfc3339"] });
    for text in ["05.03.2024", "1709593200", "1709593200000", "2024-03-05"] {
        reads(keys.clone(), text, "2024-03-04T23:00:00Z");
    }
    reads(keys.clone(), "5", r#"implausible_year: "5" is not in the years 1980 to 2099"#);
    reads(keys, "3/5/24", r#"bad_time: "3/5/24" is not a time in the format "%d.%m.%Y" or "#);
}

#[test]
fn an_abbreviation_is_that_of_the_configured_zone() {
    for (zone, text, expected) in [
        ("Europe/Moscow", "2025-03-15 12:00 MSK", "2025-03-15T09:00:00Z"),
        ("Asia/Shanghai", "2025-03-15 12:00 CST", "2025-03-15T04:00:00Z"),
        ("America/Chicago", "2025-01-15 12:00 CST", "2025-01-15T18:00:00Z"),
        ("Europe/Berlin", "2025-10-26 02:30 CEST", "2025-10-26T00:30:00Z"),
        ("Europe/Berlin", "2025-10-26 02:30 CET", "2025-10-26T01:30:00Z"),
        ("UTC", "2025-10-26 02:30 CET", "2025-10-26T01:30:00Z"),
        ("UTC", "2025-01-15 12:00 EST", "2025-01-15T17:00:00Z"),
        ("America/Panama", "2025-07-15 12:00 EST", "2025-07-15T17:00:00Z"),
        ("America/New_York", "2025-07-15 12:00 EST", r#"has the zone "EST""#),
        ("UTC", "2025-07-15 12:00 CET", r#"has the zone "CET""#),
        ("Europe/Berlin", "2025-03-15 12:00 MSK", r#"has the zone "MSK"; set `time_zone`"#),
    ] {
        for format in ["%F %R %Z", "%F %R %Q"] {
            reads(json!({ "format": format, "time_zone": zone }), text, expected);
        }
    }
    for text in ["12:00 UTC", "12:00 GMT", "12:00 Z", "15:00 +03", "20:00 GMT+08:00", "17:45 +0545"]
    {
        reads(json!({ "format": "%F %R %Z" }), &format!("2025-03-15 {text}"), "15T12:00:00Z");
    }
}

#[test]
fn names_are_read_in_the_language_of_the_locale() {
    for (locale, format, text, expected) in [
        ("de", "%d-%b-%Y", "15-Mär-2025", "2025-03-15"),
        ("de_DE.UTF-8", "%A, %d. %B %Y", "Samstag, 15. MÄRZ 2025", "2025-03-15"),
        ("de-AT", "%d.%b.%Y", "15.Jän..2025", "2025-01-15"),
        ("de", "%d.%b.%Y", "15.Oct.2025", "2025-10-15"),
        ("zh", "%d-%b-%Y", "15-三月-2025", "2025-03-15"),
        ("zh_CN", "%d-%b-%Y %p %I:%M", "15-11月-2025 下午 03:00", "2025-11-15T15:00"),
        ("fr", "%d %b %Y", "15 avr. 2025", "2025-04-15"),
        ("fr", "%d %b %Y", "15 jui 2025", "`locale`"),
        ("ru", "%d %b %Y", "15 сент. 2025", "2025-09-15"),
        ("fi", "%d %b %Y", "15 mar 2025", "2025-11-15"),
    ] {
        reads(json!({ "format": format, "locale": locale, "time_zone": "UTC" }), text, expected);
    }
    reads(json!({ "format": "%d-%b-%Y" }), "15-Mär-2025", "`locale`");
}

#[test]
fn a_missing_year_or_date_comes_from_a_key_or_a_header() {
    let syslog = "%b %e %T";
    let file = json!("%{file}");
    for (format, default, text, name, expected) in [
        (syslog, json!(2012), "Feb 29 01:00:00", "", "2012-02-29T00:00:00Z"),
        ("%a %b %e %T", json!("2012"), "Wed Feb 29 01:00:00", "", "2012-02-29T00:00:00Z"),
        ("%T", json!("2012-02-29"), "01:00:00", "", "2012-02-29T00:00:00Z"),
        (
            "%T",
            file.clone(),
            "01:00:00",
            "/2011-01-01/app_20120229.2048.log",
            "2012-02-29T00:00:00Z",
        ),
        (syslog, file.clone(), "Dec 31 23:00:00", "messages-2012-01-01", "2011-12-31T22:00:00Z"),
        (syslog, file.clone(), "Dec 31 23:00:00", "/2012/messages", "2012-12-31T22:00:00Z"),
        ("%T", file.clone(), "01:00:00", "app.log", r#"header "file", which is "app.log""#),
        ("%T", file.clone(), "01:00:00", "2012.log", r#"needs a date from the header "file""#),
    ] {
        let found = read_in_file(json!({ "format": format, "default_date": default }), text, name);
        assert!(found.contains(expected), "{text} in {name}: {found}");
    }
}

#[test]
fn keys_that_could_read_nothing_are_refused() {
    for keys in [
        json!({ "format": "yyyy-MM-dd" }),
        json!({ "format": "%F %" }),
        json!({ "format": "%F %I:%M %J" }),
        json!({ "format": [] }),
        json!({ "format": ["%F", "%H:%M"] }),
        json!({ "format": "%H:%M", "default_date": 2012 }),
        json!({ "format": "%F", "default_date": "soon" }),
        json!({ "format": "%F", "locale": "german" }),
    ] {
        assert!(reader(keys.clone()).is_err(), "{keys}");
    }
}

#[test]
fn rfc3339_takes_no_abbreviation_without_an_offset() {
    for zone in ["Australia/Sydney", "Europe/Berlin", "UTC"] {
        for name in ["EST", "CET", "CEST", "AEST"] {
            let keys = json!({ "format": "rfc3339", "time_zone": zone });
            reads(keys, &format!("2024-07-05T10:00:00 {name}"), "bad_time");
        }
    }
}
