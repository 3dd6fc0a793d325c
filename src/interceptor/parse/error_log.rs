//! `nginx_error` and `apache_error`: parse the error logs of web servers.
//!
//! Both servers write a client's text into their messages without marking where it ends. So text
//! becomes a field of its own only where the server must have written it, and otherwise stays in
//! `message`.

use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::{CaptureLocations, Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::escapes::unescaped;
use super::found::{Found, TIME, Type, time_reader};
use super::parser::{Format, NO_MATCH, PARSER_KEYS, Parser, Read};
use crate::fields::{Rejection, TimeReader};
use crate::options::{KeySet, Options, Problem, Section, Zone};

/// The start of nginx's lines, up to the message. Each group is a field.
static NGINX_START: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"^(?<time>\d{4}/\d\d/\d\d\ \d\d:\d\d:\d\d)\ \[(?<level>[a-z]+)\]
          \ (?<pid>\d+)\#(?<tid>\d+):\ (?:\*(?<connection>\d+)\ )?",
    )
});

/// The start of the lines of Apache 2.4 and 2.2, up to the message. Each group is a field. Version
/// 2.2 writes no process and no port, so the end of an IPv6 address is not taken for a port there.
static APACHE_START: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let time = r"^\[(?<time>[A-Z][a-z]{2}\ [A-Z][a-z]{2}\ [\ \d]\d\ [\d:.]+\ \d{4})\]\ ";
    let os_error = r"(?:(?<os_error>\((?:[A-Z]+\ )?-?\d+\)[^:\[]*):\ )?";
    let code = r"(?:(?<error_code>AH\d{5}):\ )?";
    [
        compile(&format!(
            r"{time}\[(?<module>[\w.-]+)?:(?<level>\w+)\]\ \[pid\ (?<pid>\d+)(?::tid\ (?<tid>\d+))?\]
              \ (?:(?<source>[\w.-]+\(\d+\)):\ )?{os_error}(?:\[remote\ (?<peer>[^\]\ ]+)\]\ )?
              (?:\[client\ (?<remote_addr>[^\]\ ]+):(?<remote_port>\d+)\]\ )?{code}"
        )),
        compile(&format!(
            r"{time}\[(?<level>[a-z]+)\]\ (?:\[client\ (?<remote_addr>[^\]\ ]+)\]\ )?{os_error}"
        )),
    ]
});

const NUMBERS: [&str; 4] = ["pid", "tid", "connection", "remote_port"];

/// The text before each value that nginx adds to a message, and the value's field, in nginx's order.
const NGINX_CONTEXT: [(&str, &str); 7] = [
    (", client: ", "remote_addr"),
    (", server: ", "server_name"),
    (", request: \"", "request"),
    (", subrequest: \"", "subrequest"),
    (", upstream: \"", "upstream"),
    (", host: \"", "http_host"),
    (", referrer: \"", "http_referer"),
];
/// The length from which nginx may have cut a line short, with a little room for its line end.
const NGINX_CUT_BYTES: usize = 2040;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErrorLogOptions {
    /// The server's time zone, which its error log does not show.
    #[serde(default)]
    time_zone: Zone,
}

#[derive(Clone)]
pub struct ErrorLog {
    server: Server,
    time: TimeReader,
}

#[derive(Clone, Copy)]
enum Server {
    Nginx,
    Apache,
}

impl Options for ErrorLogOptions {
    type Resolved = Parser<ErrorLog>;

    const ALSO: &'static [KeySet] = PARSER_KEYS;

    fn resolve(self, section: &Section<'_>) -> Result<Self::Resolved, Problem> {
        let kind = section.text("type").unwrap_or_default().trim().to_ascii_lowercase();
        let (server, format) = match kind.as_str() {
            "nginx_error" => (Server::Nginx, "%Y/%m/%d %H:%M:%S"),
            _ => (Server::Apache, "%a %b %e %H:%M:%S%.f %Y"),
        };
        let time = time_reader(&[format], self.time_zone.0)
            .map_err(|why| section.problem("time_zone", why))?;
        Parser::new(ErrorLog { server, time }, section)
    }
}

impl Format for ErrorLog {
    fn reader(&self) -> Read<'_> {
        let starts = match self.server {
            Server::Nginx => std::slice::from_ref(&*NGINX_START),
            Server::Apache => &APACHE_START[..],
        };
        let mut starts: Vec<_> =
            starts.iter().map(|regex| (regex, regex.capture_locations())).collect();
        let mut buffer = Vec::new();
        Box::new(move |line, found| {
            for (regex, groups) in &mut starts {
                let Some(start) = regex.captures_read(groups, line) else { continue };
                self.add_groups(regex, groups, line, found)?;
                let message = &line[start.end()..];
                match self.server {
                    Server::Nginx if line.len() < NGINX_CUT_BYTES => add_nginx_rest(message, found),
                    Server::Nginx => found.text(b"message", message),
                    Server::Apache => found.text(b"message", unescaped(message, &mut buffer)),
                }
                return Ok(());
            }
            let complaint =
                "does not start with a time and a level, as the server's error log does";
            Err(Rejection::of_value(NO_MATCH, line, complaint))
        })
    }

    fn may_repeat_names(&self) -> bool {
        false
    }
}

impl ErrorLog {
    fn add_groups(
        &self,
        regex: &Regex,
        groups: &CaptureLocations,
        line: &[u8],
        found: &mut Found,
    ) -> Result<(), Rejection> {
        for (index, name) in regex.capture_names().enumerate() {
            let (Some(name), Some((start, end))) = (name, groups.get(index)) else { continue };
            let value = &line[start..end];
            if name == TIME {
                found.time(&self.time, value)?;
                continue;
            }
            let wanted = if NUMBERS.contains(&name) { Type::Integer } else { Type::Text };
            found
                .typed(name.as_bytes(), value, wanted)
                .ok_or_else(|| Rejection::of_value(NO_MATCH, value, "is too large a number"))?;
        }
        Ok(())
    }
}

fn compile(pattern: &str) -> Regex {
    let mut builder = RegexBuilder::new(pattern);
    builder.ignore_whitespace(true).unicode(false).build().expect("the pattern is valid")
}

/// Adds nginx's message, and the values after it if they can be told apart.
fn add_nginx_rest(text: &[u8], found: &mut Found) {
    let Some(context) = split_nginx_context(text) else { return found.text(b"message", text) };
    found.text(b"message", context.message);
    for ((_, name), value) in NGINX_CONTEXT.iter().zip(context.values) {
        if let Some(value) = value {
            found.text(name.as_bytes(), value);
        }
    }
}

struct NginxContext<'a> {
    message: &'a [u8],
    /// The values in the order of `NGINX_CONTEXT`.
    values: [Option<&'a [u8]>; NGINX_CONTEXT.len()],
}

/// Splits off the values at the end of nginx's text. Returns `None` if there are none, or if a
/// client may have written what looks like one of their labels.
fn split_nginx_context(text: &[u8]) -> Option<NginxContext<'_>> {
    let message = &text[..memmem::find(text, NGINX_CONTEXT[0].0.as_bytes())?];
    // A valid request line or host cannot hold a label. An invalid one can, and is the last value.
    let is_invalid = |what: &[u8]| memmem::find(message, what).is_some();
    let last_field = if is_invalid(b"while reading client request line") {
        "request"
    } else if is_invalid(b"invalid host header") {
        "http_host"
    } else {
        "http_referer"
    };
    let mut context = NginxContext { message, values: Default::default() };
    let mut end = text.len();
    let mut has_later_value = false;
    for (index, (label, name)) in NGINX_CONTEXT.iter().enumerate().rev() {
        let mut places = memmem::find_iter(text, label.as_bytes());
        let Some(at) = places.next() else { continue };
        if places.next().is_some() || (*name == last_field && has_later_value) {
            return None;
        }
        let value = text.get(at + label.len()..end)?;
        let is_quoted = label.ends_with('"');
        if !is_quoted && value.contains(&b' ') {
            return None;
        }
        context.values[index] = Some(if is_quoted { value.strip_suffix(b"\"")? } else { value });
        end = at;
        has_later_value = true;
    }
    Some(context)
}
