use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::*;

fn dialect(delimiter: &str, is_trimming: bool) -> Dialect {
    Dialect::new(&delimiter.to_owned().try_into().unwrap(), None, is_trimming)
}

fn split(dialect: &Dialect, line: &[u8]) -> Result<Vec<String>, Reason> {
    dialect.split(line).map(|field| Ok(String::from_utf8(field?.into()).unwrap())).collect()
}

#[test]
fn lines_split_as_people_write_them() {
    for (delimiter, line, expected) in [
        (",", r#"a, "b,""c""" ,,5" disk"#, Ok(vec!["a", r#"b,"c""#, "", r#"5" disk"#])),
        (",", r#""",""""," x ","#, Ok(vec!["", "\"", " x ", ""])),
        ("\t", "\t\"a\"\t\t b\r", Ok(vec!["", "a", "", "b"])),
        (" ", r#"a  "GET /x" 200"#, Ok(vec!["a", "", "GET /x", "200"])),
        ("---", r#""a---b-c----d"#, Ok(vec!["\"a", "b-c", "-d"])),
        ("，", "甲，\"乙，丙\"", Ok(vec!["甲", "乙，丙"])),
        (",", r#"a,"never closed"#, Err("bad_quoting")),
        (",", r#""a"b,c"#, Err("bad_quoting")),
    ] {
        let found = split(&dialect(delimiter, true), line.as_bytes());
        assert_eq!(
            found,
            expected.map(|all| all.into_iter().map(String::from).collect()),
            "{line}"
        );
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn what_is_written_reads_back_or_is_refused(
        values in prop::collection::vec("[-a,\" \t\né]{0,12}", 1..5),
        delimiter in prop::sample::select(vec![",", "\t", " ", "--"]),
        is_trimming: bool,
    ) {
        let (dialect, mut line) = (dialect(delimiter, is_trimming && delimiter != "--"), Vec::new());
        for value in &values {
            if dialect.write(&mut line, value.as_bytes()).is_err() {
                prop_assert_eq!(delimiter, "--");
                return Ok(());
            }
            line.extend(delimiter.as_bytes());
        }
        prop_assert_eq!(split(&dialect, &line[..line.len() - delimiter.len()]), Ok(values));
    }
}

#[test]
fn numbers_are_scaled_exactly() {
    for (text, scale, expected) in [
        ("-12.5", 2, Some((-1250, true))),
        ("9999999999999999999", 18, Some(((10i128.pow(19) - 1) * 10i128.pow(18), true))),
        ("+.5", 1, Some((5, true))),
        ("7.000", 0, Some((7, true))),
        ("1.239", 2, Some((123, false))),
        ("123456789012345678901234", 1, Some((1_234_567_890_123_456_789_012_340, true))),
        (&"9".repeat(39), 0, None),
    ] {
        assert_eq!(scaled(text.as_bytes(), scale), expected, "{text}");
    }
    for text in ["", "-", ".", "1,5", "1e3", "1.2.3", "--1", "0x10"] {
        assert_eq!(scaled(text.as_bytes(), 2), None, "{text}");
    }
}

fn reader(format: &str) -> Result<TimeReader, String> {
    let zone = TimeZone::get("Europe/Berlin").unwrap();
    TimeReader::new(&format.to_owned().try_into()?, &zone, Years::PLAUSIBLE, true)
}

#[test]
fn times_are_read_in_every_format() {
    let new_year = "2019-01-01T00:00:05Z".parse::<jiff::Timestamp>().unwrap().as_millisecond();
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
    ] {
        let found = match reader(format).unwrap().read(text.as_bytes(), Some(new_year)) {
            Ok(micros) => jiff::Timestamp::from_microsecond(micros).unwrap().to_string(),
            Err(reason) => reason.into(),
        };
        assert_eq!(found, expected, "{text} as {format}");
    }
}

#[test]
fn a_format_that_could_read_nothing_is_refused() {
    for format in ["yyyy-MM-dd", "%H:%M", "%F %T %Z", "%F %", "%F %I:%M %J"] {
        assert!(reader(format).is_err(), "{format}");
    }
}

#[test]
fn json_fields_are_found_by_path() {
    let fields = JsonFields::new(["a.b", "log.level", "n", "a", "nil", "é"]);
    let line = br#" {"a": {"b": "x\ty"}, "log.level": 3, "n": 1.50, "nil": null, "\u00e9": true}"#;
    let mut found = [None; 6];
    fields.pick(line, &mut found).unwrap();
    let texts = found.map(|json| json.map(|json| json_text(json).unwrap().into_owned()));
    let expected =
        [Some("x\ty"), Some("3"), Some("1.50"), Some(r#"{"b": "x\ty"}"#), None, Some("true")];
    assert_eq!(texts, expected.map(|text| text.map(Vec::from)));
    for line in [r#"{"a": 1} x"#, r#"{"a": "#, "{'a': 1}", &"[".repeat(100_000)] {
        assert_eq!(fields.pick(line.as_bytes(), &mut [None; 6]), Err("not_json"));
    }
}
