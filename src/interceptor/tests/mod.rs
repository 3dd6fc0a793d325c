mod access;
mod fields;
mod grok;
mod java_layouts;
mod leaks;
mod links;
mod lua;
mod parsers;
mod pieces;
mod redact;
mod redact_forms;

use std::cell::RefCell;
use std::path::Path;

use super::*;
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf};
use crate::options::{Problem, Section};

const NOW_MS: i64 = 1_700_000_000_000;

fn parse(list: &str) -> Result<Vec<Box<dyn InterceptorOptions>>, Problem> {
    let text = format!("list = [{list}]");
    let warnings = RefCell::default();
    let table = toml::de::DeTable::parse(&text)?.into_inner();
    let mut root = Section::root(table, Path::new(env!("CARGO_MANIFEST_DIR")), &warnings);
    let mut steps =
        root.list("list")?.iter_mut().map(super::parse).collect::<Result<Vec<_>, _>>()?;
    super::chain::links::link(&mut steps, &mut []);
    Ok(steps)
}

fn chain(list: &str) -> Chain {
    Chain::new(parse(list).unwrap().into_iter().map(Into::into).collect()).unwrap()
}

fn mistake(keys: &str) -> String {
    parse(&format!("{{ type = {keys} }}")).err().unwrap().message
}

/// Formats each event as `body name=value…`, or as `body !reason` if it is rejected.
fn run(list: &str, lines: &[&str]) -> Vec<String> {
    show(&apply(list, lines, HeaderBuf::default(), &mut Pass { now_ms: NOW_MS, ..Pass::default() }))
}

fn apply(list: &str, lines: &[&str], common: HeaderBuf, pass: &mut Pass) -> Batch {
    let mut batch = BatchBuilder::default();
    lines.iter().for_each(|line| batch.push(Event { body: line.as_bytes(), ..Event::default() }));
    let batch = chain(list).apply(batch.finish(common), pass).unwrap();
    assert_eq!(batch.events as usize, batch.iter().count());
    assert!(batch.iter().all(|event| event.rejected.is_none() || !event.detail().is_empty()));
    batch
}

fn show(batch: &Batch) -> Vec<String> {
    let show = |event: Event<'_>| {
        let pairs = event
            .headers()
            .map(|(name, value)| format!(" {name}={}", String::from_utf8_lossy(value)));
        let mut pairs: Vec<_> = pairs.collect();
        pairs.sort();
        let rest = event.rejected.map_or(pairs.concat(), |reason| format!(" !{reason}"));
        String::from_utf8_lossy(event.body).into_owned() + &rest
    };
    batch.iter().map(show).collect()
}

const OWN_K: &str = "{ type = 'regex_extractor', regex = '^(?<k>own)' }";

#[test]
fn stamps_keep_or_replace_what_an_event_has() {
    let after_own = |stamp: &str| run(&format!("{OWN_K}, {stamp}"), &["own", "x"]);
    assert_eq!(after_own("{ type = 'static', key = 'k', value = 'v' }"), ["own k=own", "x k=v"]);
    assert_eq!(
        after_own("{ type = 'static', key = 'k', value = 'v', preserve_existing = false }"),
        ["own k=v", "x k=v"]
    );
    assert_eq!(after_own("{ type = 'timestamp', header = 'k' }")[0], "own k=1700000000000");
    assert_eq!(after_own("{ type = 'timestamp' }")[1], "x timestamp=1700000000000");
    let hosts = after_own("{ type = 'host', header = 'k', preserve_existing = true }");
    let host = crate::base::host::address().map_or(crate::base::host::name(), |ip| ip.to_string());
    assert_eq!(hosts, ["own k=own".into(), format!("x k={host}")]);
}

#[test]
fn headers_are_removed_by_name_or_whole_match() {
    let list = format!(
        "{OWN_K}, {{ type = 'static', key = 'a1', value = '' }}, \
         {{ type = 'static', key = 'a1b', value = 'v' }}, \
         {{ type = 'remove_header', names = 'k', matching = 'a\\d' }}"
    );
    assert_eq!(run(&list, &["own"]), ["own a1b=v"]);
}

#[test]
fn uuids_are_version_4_and_all_different() {
    let list = format!("{OWN_K}, {{ type = 'uuid', header = 'k', prefix = 'p-' }}");
    assert_eq!(run(&list, &["own"]), ["own k=own"]);
    let ids = [run(&list, &["x"; 500]), run(&list, &["x"; 500])].concat();
    let shape = regex::Regex::new(
        "^x k=p-[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$",
    )
    .unwrap();
    assert!(ids.iter().all(|id| shape.is_match(id)), "{ids:?}");
    assert_eq!(ids.iter().collect::<std::collections::HashSet<_>>().len(), 1000);
}

#[test]
fn filters_drop_only_what_they_could_judge() {
    assert_eq!(run("{ type = 'regex_filter', regex = 'b' }", &["abc", "x"]), ["abc"]);
    assert_eq!(run("{ type = 'regex_filter', regex = 'b', exclude = true }", &["abc", "x"]), ["x"]);
    let list = "{ type = 'json' }, { type = 'regex_filter', regex = '1' }";
    assert_eq!(run(list, &["[1]", "[2]", "x"]), ["[1]", "x !not_json"]);
    let costly = "a".repeat(60) + "bc";
    let found = run(r"{ type = 'regex_filter', regex = '^(a|aa|(?=a)a)*\1[^ab]' }", &[&costly]);
    assert_eq!(found, [costly + " !regex_gave_up"]);
}

#[test]
fn replacements_follow_java() {
    for (regex, replacement, line, expected) in [
        (".*", "X", "ab", "XX"),
        ("", "-", "é中", "-é-中-"),
        (r"(\d)", r"$10\$", "a1b2", "a10$b20$"),
        (r"(?<user>\w+)@(x)?", "${user}$2_", "me@host", "me_host"),
        (r"(?<=\d{3})\d(?=\d{2})", "*", "1234567", "123**67"),
        ("z", "y", "abc", "abc"),
    ] {
        let list = format!(
            "{{ type = 'search_replace', regex = '{regex}', replacement = '{replacement}' }}"
        );
        assert_eq!(run(&list, &[line]), [expected]);
    }
    let list = format!(
        "{{ type = 'search_replace', regex = 'a', replacement = '{}' }}",
        "b".repeat(20_000)
    );
    assert_eq!(run(&list, &[&"a".repeat(1000)]), ["[withheld] !too_long"]);
}

#[test]
fn groups_become_headers_by_position_and_may_be_times() {
    let list = r"{ type = 'regex_extractor', regex = '^(\S+) (\w)?(\d)', headers = ['timestamp', 'c'], time_formats = { timestamp = '%F' }, time_zone = '+08:00' }";
    assert_eq!(
        run(list, &["2018-04-27 x1", "2018-04-27 1", "soon 1", "miss"]),
        [
            "2018-04-27 x1 c=x timestamp=1524758400000",
            "2018-04-27 1 timestamp=1524758400000",
            "soon 1 !bad_time",
            "miss"
        ]
    );
}

#[test]
fn event_time_comes_from_a_column_a_field_a_match_or_a_header() {
    let by_column = "{ type = 'event_time', delimiter = ',', column = 2, format = 'epoch_s' }";
    assert_eq!(
        run(by_column, &["\"a,b\",1524790003", "id,time", "a,0", "a", " "]),
        [
            "\"a,b\",1524790003 timestamp=1524790003000",
            "id,time !bad_time",
            "a,0 !implausible_year",
            "a !missing_column",
            "  !blank_line"
        ]
    );
    let by_field = "{ type = 'event_time', field = 'a.ts', format = 'epoch_ms', min_year = 1970 }";
    assert_eq!(
        run(by_field, &[r#"{"a":{"ts":5}}"#, r#"{"a":{"ts":"6"}}"#, r#"{"a":1}"#]),
        [
            r#"{"a":{"ts":5}} timestamp=5"#,
            r#"{"a":{"ts":"6"}} timestamp=6"#,
            r#"{"a":1} !missing_field"#
        ]
    );
    let by_regex = r"{ type = 'event_time', regex = '\[(.*)\]' }";
    assert_eq!(
        run(by_regex, &["[2001-09-09T01:46:40Z]", "x"]),
        ["[2001-09-09T01:46:40Z] timestamp=1000000000000", "x !no_match"]
    );
    let by_header = "{ type = 'static', key = 'day', value = '2001-09-09' }, { type = 'event_time', header = 'day' }";
    assert_eq!(run(by_header, &["x"]), ["x day=2001-09-09 timestamp=999993600000"]);
}

#[test]
fn columns_are_kept_reordered_rewritten_and_joined() {
    let list = "{ type = 'columns', delimiter = '---', output_delimiter = ',', keep = [3, 1], headers = { h = 2 }, \
                time = { column = 3, format = 'epoch_s', output_format = '%F %T', time_zone = 'Asia/Shanghai' } }";
    assert_eq!(
        run(list, &["a,\"b\"--- x ---1524792841", "a---x", "a---x---soon"]),
        [r#"2018-04-27 09:34:01,"a,""b""" h=x"#, "[withheld] !missing_column", "soon,a !bad_time"]
    );
    assert_eq!(
        run(
            "{ type = 'columns', output_delimiter = '||', count = 2 }",
            &["\"a,b\",c", "a|,b", "a,b,c"]
        ),
        ["a,b||c", "a|,b !delimiter_in_value", "a,b,c !column_count"]
    );
}

#[test]
fn columns_of_a_header_leave_the_body_and_its_header_row_alone() {
    let list = "{ type = 'columns', header = 'file', delimiter = '/', keep = [3, 4], headers = { service = 3 } }";
    let mut common = HeaderBuf::default();
    common.set("file", b"/log/shop/app.log");
    common.set("csv.delimiter", b";");
    common.set("csv.columns", b"a;b");
    assert_eq!(
        show(&apply(list, &["1;2"], common, &mut Pass::default())),
        ["1;2 csv.columns=a;b csv.delimiter=; file=shop/app.log service=shop"]
    );
    assert_eq!(run(list, &["a/b/c/d"]), ["a/b/c/d !missing_header"]);
}

#[test]
fn columns_reject_what_is_no_number() {
    let lines = ["a,12", "a, -0.50", "a,n/a", "a,", "a,1.2.3", "a"];
    assert_eq!(
        run("{ type = 'columns', numbers = [2], keep = [2] }", &lines),
        [
            "12",
            "-0.50",
            "n/a !bad_number",
            " !bad_number",
            "1.2.3 !bad_number",
            "[withheld] !missing_column"
        ]
    );
}

#[test]
fn json_copies_fields_and_rejects_the_rest() {
    let list = "{ type = 'json', headers = { app = 'common.app' }, required = 'id' }";
    assert_eq!(
        run(list, &[r#"{"id":1,"common":{"app":"\u4e2d"}}"#, r#"{"id":2}"#, "{}", r#"{"id":3"#]),
        [
            r#"{"id":1,"common":{"app":"\u4e2d"}} app=中"#,
            r#"{"id":2}"#,
            "{} !missing_field",
            r#"{"id":3 !not_json"#
        ]
    );
}

#[test]
fn geoip_adds_the_place_of_an_address() {
    let list = |keys: &str| {
        format!("{{ type = 'geoip', database = 'tests/formats/places.mmdb', column = 1, {keys} }}")
    };
    assert_eq!(
        run(&list("header_prefix = '_'"), &["192.0.2.7:80", "2001:db8::1", "10.0.0.1", "-", "x"]),
        [
            "192.0.2.7:80 _city=Hangzhou _country=China _province=Zhejiang",
            "2001:db8::1 _country=Korea, Republic of",
            "10.0.0.1",
            "-",
            "x !bad_ip"
        ]
    );
    let list =
        list("language = 'zh-cn', append = true") + ", { type = 'remove_header', matching = '.*' }";
    assert_eq!(
        run(&list, &["::ffff:192.0.2.7", "2001:db8::1"]),
        ["::ffff:192.0.2.7,中国,浙江,杭州", "2001:db8::1,\"Korea, Republic of\",,"]
    );
}

#[test]
fn an_extractor_counts_or_rejects_what_it_misses() {
    let mut pass = Pass::default();
    apply(OWN_K, &["own", "x", "y"], HeaderBuf::default(), &mut pass);
    assert_eq!(pass.unmatched, 2);
    let required = OWN_K.replace(" }", ", required = true }");
    assert_eq!(run(&required, &["own", "x"]), ["own k=own", "x !no_match"]);
}

#[test]
fn names_and_the_delimiter_follow_a_line_through_the_chain() {
    let mut heading = HeaderBuf::default();
    heading.set(crate::fields::CSV_DELIMITER, b";");
    heading.set(crate::fields::CSV_COLUMNS, b"Day;Client IP;Sum");
    let list = "{ type = 'geoip', database = 'tests/formats/places.mmdb', column = 'client_ip', append = true }, \
                { type = 'columns', keep = ['city', 'sum', 'day'], output_delimiter = '|', numbers = ['sum'], \
                  decimal_separator = ',', thousands_separator = '.' }, \
                { type = 'event_time', column = 'day', format = ['%F', '%d.%m.%Y'] }, \
                { type = 'remove_header', names = ['country', 'province', 'city'] }";
    let lines = ["09.09.2001;192.0.2.7;1.234,50", "2001-09-09;-;1;2"];
    let found = show(&apply(list, &lines, heading, &mut Pass::default()));
    let heading = "csv.columns=city|Sum|Day csv.delimiter=|";
    assert_eq!(found[0], format!("Hangzhou|1234.50|09.09.2001 {heading} timestamp=999993600000"));
    assert!(found[1].ends_with("!column_count"), "{found:?}");
}

#[test]
fn a_detail_names_the_place_the_value_and_the_likely_cause() {
    for (keys, line, expected) in [
        ("'event_time', column = 2", "a;b", "column 2: the line has 1 column; it holds semicolons"),
        ("'event_time', column = 2", "a,soon", "column 2: \"soon\" is not a time in the format"),
        (
            "'event_time', column = 'at'",
            "a",
            "column \"at\": the line has no header row; set `csv`",
        ),
        (
            "'event_time', field = 'at'",
            r#"{"At":1}"#,
            "field \"at\" is absent or null; the line's keys",
        ),
        ("'event_time', header = 'at'", "a", "header \"at\" is absent"),
        ("'event_time', regex = 'x'", "a", "\"a\" has no match for `x`"),
        ("'columns', count = 2", "a\tb", "1 column, and `count` is 2; it holds tabs"),
        ("'columns', numbers = [1]", "\"1,5\"", "with `decimal_separator = \",\"`"),
        ("'json', required = 'id'", "{}", "field \"id\" is absent"),
    ] {
        let list = format!("{{ type = {keys} }}");
        let batch = apply(&list, &[line], HeaderBuf::default(), &mut Pass::default());
        let detail = batch.iter().next().unwrap().detail();
        assert!(detail.contains(expected), "{detail}");
    }
}

#[test]
fn mistakes_in_the_config_are_explained() {
    for (keys, expected) in [
        ("'event_time', column = 0", "count from 1"),
        ("'event_time', column = 1, field = 'a'", "set one of"),
        ("'event_time', column = 1, format = 'yyyy'", "not a time format"),
        ("'event_time', column = 1, min_year = 2200", "`min_year`"),
        ("'columns', delimiter = ''", "cannot be empty"),
        ("'search_replace', regex = 'a', replacement = '$1'", "names no group"),
        ("'regex_extractor', regex = '(a)'", "sets no header"),
        ("'regex_extractor', regex = '(?<time>a)', time_formats = { tim = '%F' }", "did you mean"),
        ("'geoip', database = 'Cargo.toml', column = 1", "as an MMDB file"),
    ] {
        let message = mistake(keys);
        assert!(message.contains(expected), "{message}");
    }
}
