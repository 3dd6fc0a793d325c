//! Flume's sources, as ours.

mod files;
mod interceptors;
mod lines;
mod network;
mod selector;

use super::document::{Table, milliseconds};
use super::kafka;
use super::keys::{Keys, Traced};
use super::kinds::{Family, Translate};
use lines::charset;

const SOURCES: Family<Translate> = Family {
    package: "org.apache.flume.source.",
    kinds: &[
        ("spooldir", "SpoolDirectorySource", files::spooldir),
        ("taildir", "taildir.TaildirSource", files::taildir),
        ("exec", "ExecSource", exec),
        ("seq", "SequenceGeneratorSource", seq),
        ("netcat", "NetcatSource", network::netcat),
        ("netcatudp", "NetcatUdpSource", network::netcat_udp),
        ("syslogtcp", "SyslogTcpSource", network::syslog_tcp),
        ("syslogudp", "SyslogUDPSource", network::syslog_udp),
        ("multiport_syslogtcp", "MultiportSyslogTCPSource", network::syslog_multiport),
        ("http", "http.HTTPSource", network::http),
        ("avro", "AvroSource", network::avro),
        ("kafka", "kafka.KafkaSource", kafka::source),
    ],
    lacking: &["thrift", "jms"],
    instead: "`exec` reads any program's output, and `taildir` follows files",
};

pub fn translate<'a>(keys: &Keys<'a>, channels: Option<Traced<'a, Vec<String>>>) -> Table<'a> {
    let mut table = SOURCES.find(keys, "type", None).map(|kind| kind(keys)).unwrap_or_default();
    table.origin = keys.origin;
    let listed = channels.as_ref().map(|channels| channels.value.clone()).unwrap_or_default();
    table.carry("channels", channels);
    selector::select(keys, &listed, &mut table);
    let interceptors = interceptors::translate(keys);
    table.set_if(!interceptors.is_empty(), "interceptors", interceptors);
    table
}

fn exec<'a>(keys: &Keys<'a>) -> Table<'a> {
    let mut table = Table::of_type("exec");
    let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    let shell = keys.text("shell");
    let command = keys.require("command").map(|command| {
        command.map(|command| match shell {
            Some(shell) => [words(&shell.value), vec![command]].concat(),
            None => words(&command),
        })
    });
    table.carry("command", command);
    table.set("dir", super::paths::absolute("."));
    let (restarts, delay) =
        (keys.flag("restart", false), keys.number_or("restartThrottle", 10_000));
    table.set("restart", restarts);
    table.set_if(restarts, "restart_delay", milliseconds(delay.value));
    table.set("log_stderr", keys.flag("logStdErr", false));
    table.carry("encoding", charset(keys, "charset"));
    keys.tuning(&["batchSize", "batchTimeout"]);
    table
}

fn seq<'a>(keys: &Keys<'a>) -> Table<'a> {
    let mut table = Table::of_type("seq");
    table.carry("count", keys.number("totalEvents"));
    keys.tuning(&["batchSize"]);
    table
}
