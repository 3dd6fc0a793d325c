//! Checks which columns are inferred, and that the rows of real Parquet give their lines back.

use fastrand::Rng;

use super::{Engine, Format, FormatOptions, Limits};
use crate::event::{Batch, HeaderBuf, Layout};
use crate::fields::{CSV_COLUMNS, CSV_DELIMITER};
use crate::harness::drift::{self, RebuiltRow, normal_form};
use crate::telemetry::RestReason::{self, *};

fn format(keys: &str) -> Format {
    let options: FormatOptions = toml::from_str(&format!("format = 'parquet'\n{keys}")).unwrap();
    Format::new(options, None).unwrap()
}

fn limits(format: &Format) -> Limits {
    format.inference_limits(std::iter::empty())
}

fn json(lines: &[impl AsRef<str>]) -> Batch {
    let text: String = lines.iter().flat_map(|line| [line.as_ref(), "\n"]).collect();
    Batch::new(Layout::Lines, text.into(), HeaderBuf::default())
}

fn csv(header_row: &str, lines: &[&str]) -> Batch {
    let mut batch = json(lines);
    batch.common.set(CSV_DELIMITER, if header_row.contains(';') { b";" } else { b"," });
    batch.common.set(CSV_COLUMNS, header_row.as_bytes());
    batch
}

fn grown(format: &Format, batches: &[Batch]) -> Format {
    format.extended_for(batches.iter().flat_map(Batch::iter), &limits(format)).unwrap()
}

/// Describes the columns before `_rest`.
fn columns(format: &Format) -> String {
    let mut columns = format.columns(Engine::Spark).unwrap();
    assert_eq!(columns.pop(), Some(("_rest", "string".to_owned())));
    let columns: Vec<_> = columns.iter().map(|(name, kind)| format!("{name} {kind}")).collect();
    columns.join(", ").replace('`', "")
}

/// Writes a file as a rebuild would, from the stored format. Returns its rows, and the keys in
/// `_rest` with their reasons.
fn write(format: &Format, batches: &[Batch]) -> (Vec<RebuiltRow>, Vec<(String, RestReason)>) {
    let format = Format::default().revive(&serde_json::to_string(format).unwrap()).unwrap();
    let mut file = Vec::new();
    let mut encoder = format.encoder(&mut file).unwrap();
    batches.iter().for_each(|batch| encoder.write(batch, 0).unwrap());
    let keys = encoder.finish().unwrap().nulls.rest_keys.list();
    (drift::rows(&file), keys.into_iter().map(|it| (it.key, it.reason)).collect())
}

fn rests(rows: &[RebuiltRow]) -> Vec<&str> {
    rows.iter().map(|row| row.rest.as_deref().unwrap_or("")).collect()
}

#[test]
fn every_line_can_be_rebuilt_from_its_row_as_the_schema_grows() {
    let mut bytes_in_lines = 0;
    let mut bytes_in_rest = 0;
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let mut format = format(match seed % 4 {
            0 => "max_columns = 6",
            1 => "input = 'json'\ninfer = true\ncolumns = [{ name = 'id', type = 'int64' }]",
            _ => "",
        });
        for era in 0..3 {
            let lines: Vec<_> =
                (0..40).map(|id| drift::line(&mut rng, id, seed * 3 + era)).collect();
            let before = format.inferred().unwrap().paths();
            // The schema has seen only some of the lines that it must hold.
            format = grown(&format, &[json(&lines[..rng.usize(1..40)])]);
            let after = format.inferred().unwrap().paths();
            assert!(before.iter().all(|path| after.contains(path)), "seed {seed}");
            assert!(seed % 4 != 0 || after.len() <= 6);
            let (rows, _) = write(&format, &[json(&lines)]);
            assert_eq!(rows.len(), lines.len());
            for (row, line) in rows.iter().zip(&lines) {
                assert_eq!(row.line(), normal_form(line), "seed {seed}: {line}\n{:?}", row.rest);
                bytes_in_lines += line.len();
                bytes_in_rest += row.rest.as_ref().map_or(0, String::len);
            }
        }
    }
    assert!(bytes_in_rest < bytes_in_lines * 9 / 10, "{bytes_in_rest} of {bytes_in_lines}");
}

#[test]
fn a_key_gets_the_type_that_holds_most_of_its_values() {
    let time = r#""2027-01-02T03:04:05Z""#;
    for (values, expected) in [
        (&["null", "5", "-6"][..], "a bigint"),
        (&["5", "5", "5.25"], "a double"),
        (&["5.0"], "a double"),
        (&["9007199254740993", "9007199254740995", "0.5"], "a bigint"),
        (&[r#""n/a""#, "1", "2"], "a bigint"),
        (&["true"], "a boolean"),
        (&[time], "a timestamp"),
        (&[time, r#""never""#], "a string"),
        (&[r#""2027-01-02T03:04:05.123456789+02:00""#], "a timestamp"),
        (&[r#""2027-01-02 03:04:05""#], "a string"),
        (&[r#""2027-01-02T03:04:05.12345Z0""#], "a string"),
        (&["[]", "[1]", "[null,2.5]"], "a array<double>"),
        (
            &["{}", r#"{"b":[{"c":1}]}"#, r#"{"d":"x"}"#],
            "a struct<b:array<struct<c:bigint>>, d:string>",
        ),
        (&["null", "[]", "{}", "[{}]", "18446744073709551615"], ""),
    ] {
        let lines: Vec<_> = values.iter().map(|value| format!(r#"{{"a":{value}}}"#)).collect();
        assert_eq!(columns(&grown(&format(""), &[json(&lines)])), expected, "{values:?}");
    }
}

#[test]
fn a_time_with_an_offset_is_its_instant_and_needs_no_copy() {
    let times = ["2027-01-02T05:04:05+02:00", "2027-01-01T22:04:05.000000000-05:00"];
    let batches = [json(&times.map(|time| format!(r#"{{"t":"{time}"}}"#)))];
    let (rows, _) = write(&grown(&format(""), &batches), &batches);
    assert_eq!(rests(&rows), ["", ""]);
    assert!(rows.iter().all(|row| row.columns == normal_form(r#"{"t":"2027-01-02T03:04:05Z"}"#)));
}

#[test]
fn what_a_column_cannot_hold_is_in_rest_with_its_reason() {
    let first = r#"{"n":1,"f":0.5,"s":"x","t":"2027-01-02T03:04:05Z","u":{"a":1},"l":[1]}"#;
    let format = grown(&format(""), &[json(&[first])]);
    assert_eq!(rests(&write(&format, &[json(&[first, r#"{"n":5.0,"new":null}"#])]).0), ["", ""]);
    let cut = r#"{"t":"2027-01-02T03:04:05.123456Z"}"#;
    for (line, in_columns, key, reason) in [
        (r#"{"n":1.7}"#, "{}", "n", WrongType),
        (r#"{"n":"5"}"#, "{}", "n", WrongType),
        (r#"{"n":9223372036854775808}"#, "{}", "n", WrongType),
        (r#"{"f":9007199254740993}"#, "{}", "f", WrongType),
        (r#"{"f":1e400}"#, "{}", "f", WrongType),
        (r#"{"s":5}"#, "{}", "s", WrongType),
        (r#"{"u":{"a":{"b":1}}}"#, r#"{"u":{}}"#, "u.a", WrongType),
        (r#"{"l":[1,"x"]}"#, r#"{"l":[1,null]}"#, "l", WrongType),
        (r#"{"f":0.10000000000000001}"#, r#"{"f":0.1}"#, "f", MoreExact),
        (r#"{"t":"2027-01-02T03:04:05.123456789Z"}"#, cut, "t", MoreExact),
        (r#"{"t":"2027-01-02T05:04:05.1234567+02:00"}"#, cut, "t", MoreExact),
        (r#"{"n":1,"n":2}"#, r#"{"n":2}"#, "n", RepeatedKey),
        (r#"{"N":1}"#, "{}", "N", NameClash),
        (r#"{"_rest":1}"#, "{}", "_rest", NameClash),
        (r#"{"":1}"#, "{}", "", BadName),
        (r#"{"u":{"4711":1}}"#, r#"{"u":{}}"#, "u.*", DataKeys),
        (r#"{"by_user":{"ann@example.com":1}}"#, "{}", "by_user", DataKeys),
        (r#"{"e":[]}"#, "{}", "e", NoType),
    ] {
        let batches = [json(&[line])];
        let later = grown(&format, &batches);
        assert_eq!(later.inferred(), format.inferred(), "{line}");
        let (rows, keys) = write(&format, &batches);
        assert_eq!((rests(&rows), &rows[0].columns), (vec![line], &normal_form(in_columns)));
        assert_eq!(keys, [(key.to_owned(), reason)], "{line}");
    }
}

#[test]
fn common_keys_get_the_last_columns_and_a_partition_folder_hides_none() {
    let mut lines = vec![r#"{"rare":1,"a":1,"Day":2}"#];
    lines.extend([r#"{"a":1,"Day":2}"#; 30]);
    let batches = [json(&lines)];
    let format = format("max_columns = 2");
    let limits = format.inference_limits(["day"].into_iter());
    let format = format.extended_for(batches[0].iter(), &limits).unwrap();
    assert_eq!(columns(&format), "a bigint, Day_field bigint");
    let (rows, keys) = write(&format, &batches);
    assert_eq!(rows[1].line(), normal_form(r#"{"a":1,"Day_field":2}"#));
    assert_eq!(keys, [("rare".to_owned(), MaxColumns)]);
    let (_, keys) = write(&format, &[json(&[r#"{"day_field":1}"#])]);
    assert_eq!(keys, [("day_field".to_owned(), NameClash)]);
}

#[test]
fn keys_that_seldom_come_twice_get_no_columns_and_crowd_none_out() {
    let word =
        |number: u32| number.to_string().bytes().map(|it| char::from(it + 49)).collect::<String>();
    let few: Vec<_> =
        (0..20).map(|n| format!(r#"{{"by":{{"all":1,"{}":1}}}}"#, word(n + 50))).collect();
    let few_and_once: Vec<_> = few.iter().map(|line| line.replace(r#""all":1,"#, "")).collect();
    assert_eq!(columns(&grown(&format(""), &[json(&few_and_once)])), "");
    assert_eq!(columns(&grown(&format(""), &[json(&few)])), "by struct<all:bigint>");
    let late = |n| if n > 22_000 { r#","late":true"# } else { "" };
    let many: Vec<_> =
        (0..25_000).map(|n| format!(r#"{{"n":1,"_{}":1{}}}"#, word(n), late(n))).collect();
    assert_eq!(columns(&grown(&format(""), &[json(&many)])), "n bigint, late boolean");
}

#[test]
fn a_list_of_empty_objects_does_not_multiply_its_size() {
    let members: Vec<_> = (0..90).map(|n| format!(r#""m{n}":1"#)).collect();
    let format = grown(&format(""), &[json(&[format!(r#"{{"l":[{{{}}}]}}"#, members.join(","))])]);
    let line = format!(r#"{{"l":[{}{{}}]}}"#, "{},".repeat(3000));
    let (rows, _) = write(&format, &[json(&[&line])]);
    assert_eq!((rests(&rows), &rows[0].columns), (vec![&*line], &normal_form("{}")));
}

#[test]
fn listed_columns_are_fixed_and_the_others_are_inferred() {
    let listed = "input = 'json'\ncolumns = [{ name = 'uid', field = 'user.id', type = 'int64' }, \
                  { name = 'geo', type = 'struct<lat:double>' }]";
    let batches = [json(&[
        r#"{"user":{"id":"7","name":"ann"},"geo":{"lat":1.5}}"#,
        r#"{"user":{"id":"x"},"geo":{"lat":1.5,"lon":2},"uid":3}"#,
    ])];
    let inferring = grown(&format(&format!("{listed}\ninfer = true")), &batches);
    assert_eq!(columns(&inferring), "uid bigint, geo struct<lat:double>, user struct<name:string>");
    let (rows, _) = write(&inferring, &batches);
    assert_eq!(rows[0].line(), normal_form(r#"{"uid":7,"user":{"name":"ann"},"geo":{"lat":1.5}}"#));
    assert_eq!(rests(&rows), ["", r#"{"user":{"id":"x"},"geo":{"lat":1.5,"lon":2},"uid":3}"#]);

    // Without `infer`, `_rest` shows no key that the config leaves out.
    let (rows, keys) = write(&format(&format!("{listed}\non_error = 'rest'")), &batches);
    assert_eq!(rests(&rows), ["", r#"{"user":{"id":"x"}}"#]);
    assert_eq!(keys, [("user.id".to_owned(), WrongType)]);
    let delimited =
        format("columns = [{ name = 'a' }, { name = 'n', type = 'int64', on_error = 'rest' }]");
    assert_eq!(rests(&write(&delimited, &[json(&["x,1", "y,n/a"])]).0), ["", r#"{"n":"n/a"}"#]);
}

#[test]
fn csv_files_with_different_header_rows_share_their_columns() {
    let batches = [
        csv(
            "Order ID,zip,price,paid,phone,,zip",
            &["1,12345,5,true,+4930,a,x", "2,007,5.25,FALSE,+4931,,y"],
        ),
        csv("price,order_id,at,code", &[r"NULL,3,2027-01-02T03:04:05Z,12e3", r",4,\N,1"]),
    ];
    let format = grown(&format(""), &batches);
    let expected = "Order ID bigint, zip string, price double, paid boolean, phone string, \
                    column_6 string, zip_7 string, at timestamp, code string";
    assert_eq!(columns(&format), expected);
    let (rows, keys) = write(&format, &batches);
    assert_eq!(keys, []);
    assert_eq!(rows[3].line(), normal_form(r#"{"Order ID":4,"code":"1"}"#));
    let (rows, _) = write(&format, &[csv("ORDER ID,price,new", &[r#"007,"1,5",x"#])]);
    assert_eq!(rests(&rows), [r#"{"Order ID":"007","price":"1,5","new":"x"}"#]);

    let german = [csv("tag;preis;menge", &["1;1.234,5;2"])];
    let keys = "decimal_separator = ','\nthousands_separator = '.'\ninfer = true\n\
                columns = [{ name = 'tag' }, { name = 'other', required = false }]";
    let format = grown(&self::format(keys), &german);
    let line = normal_form(r#"{"tag":"1","preis":1234.5,"menge":2}"#);
    assert_eq!(write(&format, &german).0[0].columns, line);
}

#[test]
fn only_a_line_without_named_values_is_rejected() {
    for (keys, batch, reason) in [
        ("", json(&["[1,2]"]), "bad_object"),
        ("", json(&["5"]), "bad_object"),
        ("", json(&["a,b"]), "not_json"),
        ("input = 'delimited'", json(&["a,b"]), "missing_column"),
        ("", csv("a,b", &["1,2,3"]), "column_count"),
        ("", csv("a,b", &["a,b"]), "header_row"),
    ] {
        let event = batch.iter().next().unwrap();
        assert_eq!(format(keys).screen(&event).unwrap_err().reason, reason);
    }
}

#[test]
fn a_listed_double_that_rounds_leaves_the_exact_number_in_rest() {
    let listed = "infer = true\ncolumns = [{ name = 'n', type = 'double' }]";
    let lines =
        [r#"{"n":9007199254740993}"#, r#"{"n":"0.1234567890123456789"}"#, r#"{"n":1.50e3}"#];
    let (rows, keys) = write(&format(&format!("input = 'json'\n{listed}")), &[json(&lines)]);
    assert_eq!(rests(&rows), [lines[0], lines[1], ""]);
    assert_eq!(rows[0].columns, normal_form(r#"{"n":9007199254740992}"#));
    assert_eq!(keys, [("n".to_owned(), MoreExact)]);
    let (rows, _) = write(&format(listed), &[csv("n", &["9007199254740993", "1e3"])]);
    assert_eq!(rests(&rows), [r#"{"n":"9007199254740993"}"#, ""]);
}

#[test]
fn rest_has_no_half_of_a_surrogate_pair() {
    let line = r#"{"s":"\ud83d\ude00 \\ud83d \uD83D \udc00\ud7ff"}"#;
    let (rows, _) = write(&format(""), &[json(&[line])]);
    assert_eq!(rests(&rows), [r#"{"s":"\ud83d\ude00 \\ud83d \ufffd \ufffd\ud7ff"}"#]);
}

#[test]
fn names_that_differ_only_in_letter_case_are_not_swapped_by_another_order() {
    let format = grown(&format(""), &[csv("Total,total", &["1,2"])]);
    let (rows, _) = write(&format, &[csv("total,Total", &["2,1"])]);
    assert_eq!(rows[0].line(), normal_form(r#"{"Total":1,"total_1":"2"}"#));
}
