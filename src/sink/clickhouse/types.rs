//! Reads a ClickHouse type as one of Spoolway's, with the rules that keep each value within it.
//!
//! The server changes a value that does not fit in silence: 300 becomes 44 in a `UInt8`, a late time
//! is clamped, and a null becomes 0. So the sink must refuse such values itself.

use crate::format::{Domain, FieldRules};
use crate::options::Zone;

const SECOND_MICROS: i64 = 1_000_000;
/// The days since 1970 of the first day of 1900 and the last day of 2299.
const FIRST_DAY: i64 = -25_567;
const LAST_DAY: i64 = 120_529;
const DAY_MICROS: i64 = 86_400 * SECOND_MICROS;
const DEPTH_MAX: usize = 16;

pub struct ColumnType {
    /// The type as a config writes it.
    pub kind: String,
    pub rules: FieldRules,
}

/// Returns `None` for a type that the sink cannot write. `has_default` says that the server puts a
/// value of the table's own choice in the place of a null.
pub fn parse(written: &str, has_default: bool) -> Option<ColumnType> {
    parse_at(written, has_default, 0)
}

fn parse_at(written: &str, takes_null: bool, depth: usize) -> Option<ColumnType> {
    let written = written.trim();
    let (name, arguments) = match written.strip_suffix(')').and_then(|it| it.split_once('(')) {
        Some((name, inner)) => (name, split(inner)),
        None => (written, Vec::new()),
    };
    let within = |written: &str| parse_at(written, false, depth + 1);
    let around = |kind: String, within: Vec<FieldRules>| {
        Some(ColumnType { kind, rules: FieldRules { within, ..plain_rules() } })
    };
    match (name, &arguments[..]) {
        _ if depth > DEPTH_MAX => None,
        ("Nullable", [inner]) => parse_at(inner, true, depth + 1),
        ("LowCardinality", [inner]) => parse_at(inner, takes_null, depth + 1),
        ("Array", [element]) => {
            let element = within(element)?;
            let time_zone = element.rules.time_zone.clone();
            let mut list = around(format!("list<{}>", element.kind), vec![element.rules])?;
            list.rules.time_zone = time_zone;
            Some(list)
        }
        ("Map", ["String" | "LowCardinality(String)", value]) => {
            let value = within(value)?;
            around(format!("map<string,{}>", value.kind), vec![plain_rules(), value.rules])
        }
        ("Tuple", [_, ..]) => {
            let mut kinds = Vec::new();
            let mut rules = Vec::new();
            for member in &arguments {
                let (name, member) = take_name(member)?;
                let member = within(member)?;
                kinds.push(format!("{name}:{}", member.kind));
                rules.push(member.rules);
            }
            let mut tuple = around(format!("struct<{}>", kinds.join(",")), rules)?;
            // A tuple that is absent has a null for each member.
            tuple.rules.is_required = tuple.rules.within.iter().any(|it| it.is_required);
            Some(tuple)
        }
        _ => {
            let (kind, domain) = scalar(name, &arguments)?;
            // An empty text is ClickHouse's usual way to say that there is none. A zero is not.
            let is_text = kind == "string" && matches!(domain, None | Some(Domain::Length(_)));
            let is_required = !takes_null && !is_text;
            let is_null_empty = !takes_null && is_text;
            let time_zone = if kind == "timestamp" { zone_in(&arguments) } else { None };
            let rules =
                FieldRules { is_required, is_null_empty, domain, time_zone, ..plain_rules() };
            Some(ColumnType { kind, rules })
        }
    }
}

/// Returns the zone that a type such as `DateTime64(3, 'Asia/Tokyo')` names.
fn zone_in(arguments: &[&str]) -> Option<String> {
    let name = arguments.last()?.strip_prefix('\'')?.strip_suffix('\'')?;
    name.parse::<Zone>().is_ok().then(|| name.to_owned())
}

fn plain_rules() -> FieldRules {
    FieldRules { ignores_case: true, ..FieldRules::default() }
}

fn scalar(name: &str, arguments: &[&str]) -> Option<(String, Option<Domain>)> {
    let stepped =
        |min, max, step| Some(Domain::Range { min, max, step, type_name: name.to_owned() });
    let range = |min: i64, max: u64| stepped(min, max, 1);
    let number = |index: usize| arguments.get(index)?.parse::<u32>().ok();
    let (kind, domain) = match name {
        "String" => ("string", None),
        "FixedString" => ("string", Some(Domain::Length(number(0)? as usize))),
        "UUID" => ("string", Some(Domain::Uuid)),
        "IPv4" => ("string", Some(Domain::Ipv4)),
        "IPv6" => ("string", Some(Domain::Ipv6)),
        "Enum8" | "Enum16" => {
            let members = arguments.iter().map(|member| enum_member(member));
            ("string", Some(Domain::Enum(members.collect::<Option<_>>()?)))
        }
        "Bool" => ("boolean", None),
        "Int8" => ("int32", range(i8::MIN.into(), i8::MAX as u64)),
        "Int16" => ("int32", range(i16::MIN.into(), i16::MAX as u64)),
        "Int32" => ("int32", None),
        "Int64" => ("int64", None),
        "Int128" | "Int256" => ("decimal(38,0)", None),
        "UInt128" | "UInt256" => ("decimal(38,0)", Some(Domain::Unsigned)),
        "UInt8" => ("int32", range(0, u8::MAX.into())),
        "UInt16" => ("int32", range(0, u16::MAX.into())),
        "UInt32" => ("int64", range(0, u32::MAX.into())),
        "UInt64" => ("decimal(20,0)", range(0, u64::MAX)),
        "Float32" => ("float", None),
        "Float64" => ("double", None),
        "Decimal" => {
            let precision = number(0)?.min(38);
            let scale = number(1).filter(|scale| *scale <= precision)?;
            return Some((format!("decimal({precision},{scale})"), None));
        }
        "Date" => ("date", range(0, u16::MAX.into())),
        "Date32" => ("date", range(FIRST_DAY, LAST_DAY as u64)),
        "DateTime" => ("timestamp", range(0, ((1 << 32) * SECOND_MICROS - 1) as u64)),
        "DateTime64" => {
            let is_nanos = number(0)? == 9;
            let last = if is_nanos { i64::MAX / 1000 } else { (LAST_DAY + 1) * DAY_MICROS - 1 };
            let step = 10i64.pow(6u32.saturating_sub(number(0)?));
            ("timestamp", stepped(FIRST_DAY * DAY_MICROS, last as u64, step))
        }
        _ => return None,
    };
    Some((kind.to_owned(), domain))
}

/// Splits a list at the commas that are outside all brackets and quotes.
fn split(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let mut quote: Option<char> = None;
    let mut is_escaped = false;
    let is_cut = |c: char| {
        match (quote, c) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) if open == c => quote = None,
            (None, '\'' | '`') => quote = Some(c),
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            (None, ',') => return depth == 0,
            _ => {}
        }
        false
    };
    list.split(is_cut).map(str::trim).collect()
}

/// Splits a tuple's member into its name and type. Returns `None` if it has no name, or one that a
/// config could not write in a `struct<…>`.
fn take_name(member: &str) -> Option<(&str, &str)> {
    let (name, rest) = match member.strip_prefix('`') {
        Some(quoted) => quoted.split_once('`')?,
        None => member.split_once(' ')?,
    };
    let is_plain = name == name.trim() && !name.contains([',', ':', '<', '>', '(', ')', '\\']);
    is_plain.then_some((name, rest))
}

/// Reads `'name' = 1`.
fn enum_member(member: &str) -> Option<(String, i16)> {
    let (literal, number) = member.rsplit_once('=')?;
    let mut chars = literal.trim().strip_prefix('\'')?.strip_suffix('\'')?.chars();
    let mut name = String::new();
    while let Some(c) = chars.next() {
        name.push(match if c == '\\' { chars.next() } else { None } {
            None => c,
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('b') => '\x08',
            Some('f') => '\x0c',
            Some('0') => '\0',
            Some(escaped) => escaped,
        });
    }
    Some((name, number.trim().parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_with_what_it_demands() {
        for (written, kind, is_required) in [
            ("LowCardinality(Nullable(String))", "string", false),
            ("String", "string", false),
            ("UUID", "string", true),
            ("DateTime64(3, 'Europe/Berlin')", "timestamp", true),
            ("Nullable(Decimal(76, 2))", "decimal(38,2)", false),
            ("Map(LowCardinality(String), Array(UInt8))", "map<string,list<int32>>", false),
            ("Tuple(`a b` Int8, c Tuple(d String))", "struct<a b:int32,c:struct<d:string>>", true),
        ] {
            let parsed = parse(written, false).unwrap();
            assert_eq!((&*parsed.kind, parsed.rules.is_required), (kind, is_required), "{written}");
        }
        assert!(!parse("UInt8", true).unwrap().rules.is_required);
        let members = vec![("a, (b".to_owned(), -1), ("it's = \n".to_owned(), 2)];
        let parsed = parse(r"Enum8('a, (b' = -1, 'it\'s = \n' = 2)", false).unwrap();
        assert_eq!(parsed.rules.domain, Some(Domain::Enum(members)));
        for written in ["JSON", "Tuple(Decimal(9, 2), Int8)", "Map(UInt8, String)", "Array()", ""] {
            assert!(parse(written, false).is_none(), "{written}");
        }
    }
}
