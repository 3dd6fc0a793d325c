//! Tells from its form alone what part a line may have in a stack trace.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Blank,
    /// A JSON object or a line of logfmt.
    Record,
    /// A line that starts with a time, a level or an address, as no line of a trace does.
    Logged,
    /// The first line of an entry of .NET's console logger, whose other lines are indented.
    DotnetLogged,
    /// A stack frame, or a line that stands for several.
    Frame,
    RubyFrame,
    /// The line of a Go frame that has its file, below the line with its function.
    GoFile,
    /// The start of an exception within another.
    Cause,
    /// The heading of Python's frames, which the exception follows.
    Traceback,
    /// The sentence between two of Python's exceptions.
    PythonChain,
    /// The heading of a goroutine's frames.
    Goroutine,
    /// The start of what Java or .NET prints for an exception that nothing catches.
    Uncaught,
    GoPanic,
    /// The file and line above the source text of an exception that ends Node.
    NodeLocation,
    /// Ruby's line with a frame and an exception's message.
    RubyError,
    /// The line that points into the source text above it.
    Caret,
    /// A remark that a runtime adds within or after a trace.
    Remark,
    /// An exception's class with its package.
    QualifiedException,
    /// An exception's class alone, or an ordinary line such as `Error: no such file`.
    Exception,
    Indented,
    Other,
}

/// The pattern for the start of each kind of line. The first pattern that matches decides.
const PATTERNS: &[(Kind, &str)] = &[
    (
        Kind::Logged,
        r"(?:\x1b\[[\d;]*m)*\ {0,2}\[?(?:
            \d{4}[-/.]\d\d | \d\d?[-/.:]\d\d?[-/.:] | \d\d[-/\ ][A-Z][a-z]{2}[-/\ ]\d
          | (?:[A-Z][a-z]{2},?\ +){1,2}\d+,?\ \d | [A-Z],\ \[\d | [IWEF]\d{4}\  | \d+\.\d+\.\d+\.\d+\ -
          | (?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|SEVERE|CRITICAL|FATAL)\b)",
    ),
    (
        Kind::Record,
        r#"\{\s*".*\}\s*$ | (?:time|ts|timestamp|level)=
          | [\w@.-]+=(?:"(?:[^"\\]|\\.)*"|[^\s",;]*)\ [\w@.-]+="#,
    ),
    (Kind::DotnetLogged, r"(?:trce|dbug|info|warn|fail|crit):\ \S+\[\d+\]"),
    (
        Kind::Frame,
        r#"\s+at\ (?:.*\(.*\)|.*:\d|async\ |<anonymous>)
          | \s+\.\.\.\ \d+\ (?:more|common|levels|lines|filtered|suppressed) | \s*---\ End\ of
          | \ \ File\ ".*",\ line\ \d | Stack\ \(most\ recent\ call\ last\):
          | \ \ \+\ Exception\ Group\ Traceback"#,
    ),
    (Kind::RubyFrame, r"\tfrom\ .*:in\  | \s*\S+(?:\ \(.*\)\ \S+|\ \S+>)?:\d+:in\ [`'][^']*'$"),
    (Kind::GoFile, r"\t\S.*\.(?:go|s):\d+(?:\ \+0x|\ fp=|$)"),
    (Kind::Cause, r"\s*(?:Caused\ by|Wrapped\ by):\  | \s+Suppressed:\  | \ ?--->\ "),
    (Kind::Traceback, r"Traceback\ \(most\ recent\ call\ last\):"),
    (
        Kind::PythonChain,
        r"During\ handling\ of\ the\ above\ exception | The\ above\ exception\ was\ the\ direct",
    ),
    (Kind::Goroutine, r"goroutine\ \d+\ .*\]:$ | runtime\ stack:$"),
    (Kind::Uncaught, r"Exception\ in\ thread\  | Unhandled\ [eE]xception[.:]"),
    (Kind::GoPanic, r"(?:panic|fatal\ error|runtime|SIG[A-Z]+):\ "),
    (Kind::RubyError, r"(?:\S+|<internal:.*):\d+:in\ [`'].*':\ "),
    (Kind::NodeLocation, r"(?:/|file://|node:|[A-Z]:\\|\[eval\]|\[stdin\])\S*:\d+$"),
    (Kind::Caret, r"\s*\^+\s*$"),
    (
        Kind::Remark,
        r"Node\.js\ v\d | \(Use\ `node\  | Emitted\ 'error'\ event\  | Did\ you\ mean\?
          | exit\ status\ \d+$ | \.\.\..*\ frames\ elided | [a-z][a-z\d]{1,5}\ +0x[\da-f]+$
          | \[SQL:\  | \[parameters:\  | \(Background\ on\ this\ error",
    ),
    (
        Kind::QualifiedException,
        r"(?:[A-Za-z_][\w$]*(?:\.|::))+[\w$]*(?:Exception|Error|Throwable)(?:[:(]|\ \(|$)",
    ),
    (
        Kind::Exception,
        r"\[?[\w$]*(?:Exception|Error)(?::|\ [\[(]|$) | (?:[a-z]\w*\.)+[A-Z][\w$]*(?::\ |$)",
    ),
    (Kind::Indented, r"\s"),
];

static KINDS: LazyLock<Vec<(Kind, Regex)>> = LazyLock::new(|| {
    let compile = |pattern: &str| {
        let mut builder = RegexBuilder::new(&format!("^(?:{pattern})"));
        builder.ignore_whitespace(true).unicode(false).build().expect("the pattern is valid")
    };
    PATTERNS.iter().map(|(kind, pattern)| (*kind, compile(pattern))).collect()
});

impl Kind {
    pub fn of(line: &[u8]) -> Self {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.trim_ascii_start().is_empty() {
            return Self::Blank;
        }
        // The commonest record is recognised without a search through the whole line.
        if line.starts_with(b"{\"") && line.ends_with(b"}") {
            return Self::Record;
        }
        let found = KINDS.iter().find(|(_, regex)| regex.is_match(line));
        found.map_or(Self::Other, |(kind, _)| *kind)
    }
}
