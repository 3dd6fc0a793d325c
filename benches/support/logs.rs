//! Made-up logs of several kinds. Their times run through one day, in order.
//!
//! Tune on `services`, and report `shop` too. The two share no key and no writer, so a gain that
//! only the first shows comes from fitting the benchmark.

use std::fmt::Write as _;
use std::io::Write;
use std::net::Ipv4Addr;
use std::sync::LazyLock;

use fastrand::Rng;
use jiff::Timestamp;

const FIRST_MS: u64 = 1_772_323_200_000;
const DAY_MS: u64 = 86_400_000;
const LINES_PER_FILE: u64 = 100_000;
const SERVICES: &[&str] = &["auth", "basket", "checkout", "mail", "search"];
const LEVELS: &[&str] = &["debug", "info", "info", "info", "warn", "error"];
const METHODS: &[&str] = &["GET", "GET", "GET", "POST", "PUT"];
const STATUSES: &[u16] = &[200, 200, 200, 200, 302, 404, 500];
const MESSAGES: &[&str] =
    &["served from the cache", "read from the database", "the upstream was slow", "not allowed"];
const AGENTS: &[&str] = &[
    "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
    "curl/8.5.0",
];
const WORDS: &str = "the request for user order was not served from cache after retry upstream \
    timeout connection closed payment accepted declined basket item added removed session token \
    expired refreshed query took rows index scan queue message sent to worker started finished";
/// Words that need escapes in JSON, or are in other scripts.
const AWKWARD_WORDS: &[&str] =
    &["\"quoted\"", "C:\\logs\\app", "a\tb", "Müller", "заказ", "支付失败", "注文", "🙂", "<b>"];

pub type WriteLine = fn(&mut Vec<u8>, Timestamp, &mut Rng);

pub fn named(name: &str) -> WriteLine {
    match name {
        "uniform" => json,
        "services" => services,
        "shop" => shop,
        "csv" => csv,
        "nginx" => nginx,
        "logback" => logback,
        "pods" => pods,
        _ => panic!("there is no log {name:?}"),
    }
}

pub fn files(lines: u64, write_line: WriteLine) -> Vec<Vec<u8>> {
    let mut files = Vec::new();
    let mut rng = Rng::with_seed(1);
    for line in 0..lines {
        if line % LINES_PER_FILE == 0 {
            files.push(Vec::new());
        }
        let time = Timestamp::from_millisecond((FIRST_MS + line * DAY_MS / lines) as i64);
        write_line(files.last_mut().unwrap(), time.unwrap(), &mut rng);
    }
    files
}

/// JSON with the same keys in every line, in about 220 bytes.
pub fn json(out: &mut Vec<u8>, time: Timestamp, rng: &mut Rng) {
    let [service, level, method, message] =
        [SERVICES, LEVELS, METHODS, MESSAGES].map(|words| rng.choice(words).unwrap());
    let trace = rng.u64(..);
    let user = rng.u32(..1_000_000);
    let item = rng.u32(..100_000);
    let status = rng.choice(STATUSES).unwrap();
    let ms = f64::from(rng.u32(..5000)) / 10.0;
    writeln!(
        out,
        r#"{{"time":"{time:.3}","service":"{service}","level":"{level}","trace":"{trace:016x}","user":{user},"http":{{"method":"{method}","path":"/api/items/{item}","status":{status},"ms":{ms:.1}}},"message":"{message}"}}"#
    )
    .unwrap();
}

/// The combined format, in about 180 bytes.
pub fn nginx(out: &mut Vec<u8>, time: Timestamp, rng: &mut Rng) {
    let [method, agent] = [METHODS, AGENTS].map(|words| rng.choice(words).unwrap());
    let ip = Ipv4Addr::from(rng.u32(..));
    let time = time.strftime("%d/%b/%Y:%H:%M:%S %z");
    let item = rng.u32(..100_000);
    let page = rng.u32(..100);
    let bytes = rng.u32(..50_000);
    let status = rng.choice(STATUSES).unwrap();
    writeln!(
        out,
        r#"{ip} - - [{time}] "{method} /items/{item} HTTP/1.1" {status} {bytes} "https://shop.example/list/{page}" "{agent}""#
    )
    .unwrap();
}

/// JSON from six services in about 330 bytes. Each service has its own order of keys and its own
/// spacing, and optional keys make hundreds of combinations.
pub fn services(out: &mut Vec<u8>, time: Timestamp, rng: &mut Rng) {
    let writer = rng.usize(..6);
    let style = [COMPACT, PYTHON, COMPACT, PYTHON, COMPACT, WIDE][writer];
    let service = ["auth", "basket", "checkout", "mail", "search", "stock"][writer];
    let mut line = vec![
        ("time", format!("\"{time:.3}\"")),
        ("level", style.string(pick(LEVELS, rng))),
        ("service", style.string(service)),
        ("host", format!("\"{service}-{}\"", rng.u8(..12))),
        ("message", style.string(&message(rng))),
    ];
    maybe(&mut line, rng, 80, "trace_id", |rng| format!("\"{:032x}\"", rng.u128(..)));
    maybe(&mut line, rng, 60, "duration_ms", |rng| format!("{:.2}", rng.f64() * 900.0));
    maybe(&mut line, rng, 50, "user_id", |rng| rng.u32(..1_000_000).to_string());
    maybe(&mut line, rng, 45, "http", |rng| {
        let mut http = vec![
            ("method", style.string(pick(METHODS, rng))),
            ("path", format!("\"/api/items/{}\"", rng.u32(..100_000))),
            ("status", pick(STATUSES, rng).to_string()),
        ];
        maybe(&mut http, rng, 50, "bytes", |rng| rng.u32(..50_000).to_string());
        maybe(&mut http, rng, 30, "agent", |rng| style.string(pick(AGENTS, rng)));
        style.object(&http)
    });
    maybe(&mut line, rng, 30, "tags", |rng| {
        let tags = (0..rng.u8(..4)).map(|_| style.string(word(rng)));
        format!("[{}]", Vec::from_iter(tags).join(style.comma))
    });
    maybe(&mut line, rng, 20, "client", |rng| {
        let mut client = vec![("ip", format!("\"{}\"", Ipv4Addr::from(rng.u32(..))))];
        maybe(&mut client, rng, 40, "email", |rng| format!("\"u{}@example.com\"", rng.u16(..)));
        maybe(&mut client, rng, 10, "password", |rng| format!("\"{:x}\"", rng.u64(..)));
        style.object(&client)
    });
    maybe(&mut line, rng, 15, "cached", |rng| ["true", "false", "null"][rng.usize(..3)].into());
    maybe(&mut line, rng, 4, "error", |rng| {
        let kind = style.string(word(rng));
        style.object(&[("kind", kind), ("stack", style.string(&stack_trace(rng)))])
    });
    line[..5].rotate_left(writer % 5);
    if writer >= 4 {
        line.reverse();
    }
    writeln!(out, "{}", style.object(&line)).unwrap();
}

/// A shop's JSON events in about 400 bytes. One writer sorts its keys, and one shuffles them in each
/// line. There are lists of objects, deep objects and negative numbers.
pub fn shop(out: &mut Vec<u8>, time: Timestamp, rng: &mut Rng) {
    let writer = rng.usize(..4);
    let style = [COMPACT, COMPACT, COMPACT, PYTHON][writer];
    let action = pick(&["view", "search", "add_to_cart", "purchase", "refund", "sign_in"], rng);
    let mut line = vec![
        ("@timestamp", format!("\"{time:.6}\"")),
        ("action", style.string(action)),
        ("event_id", format!("\"{}\"", uuid::Uuid::from_u128(rng.u128(..)))),
        ("sequence", rng.u64(..1 << 40).to_string()),
    ];
    maybe(&mut line, rng, 70, "session", |rng| format!("\"s-{:x}\"", rng.u32(..50_000)));
    maybe(&mut line, rng, 60, "note", |rng| style.string(&message(rng)));
    maybe(&mut line, rng, 50, "balance", |rng| format!("{:.2}", rng.f64() * 400.0 - 100.0));
    maybe(&mut line, rng, 50, "locale", |rng| style.string(pick(&["de", "ja", "ru", "en"], rng)));
    maybe(&mut line, rng, 35, "referrer", |rng| {
        format!(r#""https:\/\/shop.example\/list\/{}?q={}""#, rng.u8(..), word(rng))
    });
    maybe(&mut line, rng, 55, "device", |rng| {
        let mut device = vec![("mobile", rng.bool().to_string())];
        maybe(&mut device, rng, 60, "user_agent", |rng| style.string(pick(AGENTS, rng)));
        maybe(&mut device, rng, 50, "geo", |rng| {
            let city = style.string(pick(&["Köln", "東京", "Казань", "Leeds"], rng));
            style.object(&[("city", city), ("lat", format!("{:.4}", rng.f64() * 120.0 - 60.0))])
        });
        style.object(&device)
    });
    maybe(&mut line, rng, 35, "items", |rng| {
        let items = (0..rng.u8(1..6)).map(|_| {
            let mut item = vec![
                ("sku", format!("\"SKU-{}\"", rng.u16(..))),
                ("quantity", rng.u8(1..5).to_string()),
                ("price", format!("{:.2}", rng.f64() * 200.0)),
            ];
            maybe(&mut item, rng, 25, "coupon", |rng| style.string(word(rng)));
            style.object(&item)
        });
        format!("[{}]", Vec::from_iter(items).join(style.comma))
    });
    match writer {
        0 => line.sort(),
        1 => rng.shuffle(&mut line),
        _ => {}
    }
    writeln!(out, "{}", style.object(&line)).unwrap();
}

/// CSV without a header row in about 140 bytes. Its texts are in quotes, and hold commas and quotes.
pub fn csv(out: &mut Vec<u8>, time: Timestamp, rng: &mut Rng) {
    let order = rng.u64(..1 << 40);
    let customer = format!("{}, {}", word(rng), word(rng));
    let price = rng.f64() * 200.0;
    let quantity = rng.u8(1..9);
    let country = pick(&["DE", "GB", "JP", "US"], rng);
    let note = message(rng).replace('"', "\"\"");
    writeln!(out, r#"{time:.3},{order},"{customer}",{price:.2},{quantity},{country},"{note}""#)
        .unwrap();
}

/// Logback's lines, of which one in thirty has a stack trace.
pub fn logback(out: &mut Vec<u8>, time: Timestamp, rng: &mut Rng) {
    let time = time.strftime("%Y-%m-%d %H:%M:%S%.3f");
    let level = pick(LEVELS, rng).to_uppercase();
    let thread = rng.u8(..16);
    let service = pick(SERVICES, rng);
    let text = message(rng);
    writeln!(out, "{time} {level:5} [worker-{thread}] com.shop.{service}.Handler - {text}")
        .unwrap();
    if rng.u8(..30) == 0 {
        writeln!(out, "{}", stack_trace(rng)).unwrap();
    }
}

/// The lines of `services`, as a container runtime stores them.
pub fn pods(out: &mut Vec<u8>, time: Timestamp, rng: &mut Rng) {
    write!(out, "{time:.9} stdout F ").unwrap();
    services(out, time, rng);
}

/// How one program writes JSON.
#[derive(Clone, Copy)]
struct Style {
    comma: &'static str,
    colon: &'static str,
    /// Whether every character beyond ASCII is written as an escape.
    is_ascii: bool,
}

const COMPACT: Style = Style { comma: ",", colon: ":", is_ascii: false };
const PYTHON: Style = Style { comma: ", ", colon: ": ", is_ascii: true };
const WIDE: Style = Style { comma: ", ", colon: " : ", is_ascii: false };

impl Style {
    fn object(self, members: &[(&str, String)]) -> String {
        let members = members.iter().map(|(key, json)| format!("\"{key}\"{}{json}", self.colon));
        format!("{{{}}}", Vec::from_iter(members).join(self.comma))
    }

    fn string(self, text: &str) -> String {
        let json = serde_json::to_string(text).unwrap();
        if !self.is_ascii {
            return json;
        }
        let mut ascii = String::new();
        for unit in json.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ ..0x80) => ascii.push(byte.into()),
                _ => write!(ascii, "\\u{unit:04x}").unwrap(),
            }
        }
        ascii
    }
}

/// Adds a member to so many percent of the objects.
fn maybe(
    members: &mut Vec<(&'static str, String)>,
    rng: &mut Rng,
    percent: u8,
    key: &'static str,
    json: impl FnOnce(&mut Rng) -> String,
) {
    if rng.u8(..100) < percent {
        members.push((key, json(rng)));
    }
}

fn pick<T: Copy>(all: &[T], rng: &mut Rng) -> T {
    all[rng.usize(..all.len())]
}

fn word(rng: &mut Rng) -> &'static str {
    static ALL: LazyLock<Vec<&str>> = LazyLock::new(|| WORDS.split(' ').collect());
    pick(&ALL, rng)
}

/// Most messages are a few words, and some are a hundred. About a quarter have an awkward word.
fn message(rng: &mut Rng) -> String {
    let count = if rng.u8(..20) == 0 { rng.usize(20..120) } else { rng.usize(2..14) };
    let words = (0..count).map(|_| match rng.u8(..100) {
        0..3 => pick(AWKWARD_WORDS, rng).to_owned(),
        3..12 => rng.u32(..100_000).to_string(),
        _ => word(rng).to_owned(),
    });
    Vec::from_iter(words).join(" ")
}

fn stack_trace(rng: &mut Rng) -> String {
    let mut trace = format!("java.lang.IllegalStateException: {}", word(rng));
    for _ in 0..rng.u8(3..20) {
        let [package, method] = [word(rng), word(rng)];
        let line = rng.u16(1..400);
        write!(trace, "\n\tat com.shop.{package}.Handler.{method}(Handler.java:{line})").unwrap();
    }
    trace
}
