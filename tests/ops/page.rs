//! The status page, in a real browser.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::browser::Browser;
use crate::{status, unreplayed};
use spoolway::harness::{Site, free_port, http_get, records, wait_for};

const FITS_THE_WINDOW: &str = "document.documentElement.scrollWidth <= innerWidth";

#[test]
#[ignore = "needs chromium"]
fn it_draws_the_flow_and_keeps_names_as_text() {
    let mut site = Site::new();
    let port = site.with_admin();
    site.source = "max_line = 200".into();
    site.sink = "path = '<u>'\nroll = { count = 1000 }".into();
    std::fs::write(site.root().join("a-file"), "").unwrap();
    let broken = "[sinks.'<em>']\ntype = 'object_store'\nchannel = 'records'\nurl = 'a-file/<s>'\n\
                  roll = { count = 1000 }";
    site.parts = Some(site.default_parts() + broken);
    let _agent = site.daemon();
    site.drop_file("<img src=x>.log", [records(0..1234), vec![b'x'; 300]].concat());
    wait_for("something of each kind to show", || {
        let status = status(port);
        status["sources"][0]["files_set_aside"] == 1
            && status["healthy"] == false
            && status["sinks"][1]["lag_events"] == 234
            && http_get(port, "/history").1.contains(",234]")
    });

    let page = Browser::open(port, 1200).value("document.body.outerHTML");
    let page = page.as_str().unwrap();
    for text in [
        ">Failing<",
        "1,234 read",
        "1,000 published",
        "lag 234",
        "1 rejected (line_too_long)",
        "&lt;img src=x&gt;.log.FAILED<",
        "<h3 class=\"\">&lt;em&gt;</h3>",
        "/&lt;u&gt;/events-",
        "a-file/&lt;s&gt;",
    ] {
        assert!(page.contains(text), "no {text:?} in {page}");
    }
    for tag in ["</em>", "</u>", "</s>", "<img src=\"x\""] {
        assert!(!page.contains(tag), "{tag} in {page}");
    }
    // A link for the source and each sink; a rate for each of those, and a lag for each sink.
    assert_eq!((page.matches("<path ").count(), page.matches("<polyline ").count()), (3, 5));
    assert!(!page.contains("NaN") && !page.contains("undefined"), "{page}");
}

#[test]
#[ignore = "needs chromium"]
fn it_never_shows_an_old_state_as_live() {
    let mut site = Site::new();
    let port = site.with_admin();
    let agent = site.daemon();
    let mut page = Browser::open(port, 1200);
    page.wait_for_text("#health", "Healthy");
    page.value("getSelection().selectAllChildren(document.querySelector('#sinks h3'))");
    std::fs::write(site.out.join("lake"), "in the way").unwrap();
    site.drop_file("a.log", records(0..1000));
    page.wait_for_text("#health", "Failing");
    assert_eq!(page.value("String(getSelection())"), "lake");
    let label = page.value("getComputedStyle(document.querySelector('#flow'), '::after').content");
    assert_eq!(label, "\"Paused while text is selected\"");

    agent.kill();
    page.wait_for_text("#alarms", "No answer since");
    let after_resizing = "dispatchEvent(new Event('resize')), document.title";
    assert!(page.value(after_resizing).as_str().unwrap().starts_with("Unreachable"));

    let proxy = TcpListener::bind(("127.0.0.1", port)).unwrap();
    std::thread::spawn(move || {
        for mut client in proxy.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let _ = client.write_all(b"HTTP/1.0 502 Bad Gateway\r\n\r\n{\"healthy\": true}");
        }
    });
    page.wait_for_text("#alarms", "HTTP 502");
    assert_eq!(page.text("#health"), "Unreachable");
}

#[test]
#[ignore = "needs chromium"]
fn a_phone_shows_the_wiring_and_every_wait_and_loss() {
    let (_site, port, _agent) = status::troubled();
    let mut page = Browser::open(port, 390);
    for text in [
        "to main, held, extra (optional)",
        "from held",
        "as a member of pair",
        "Full; the source waits",
        " dropped",
        "follows 1 file",
        " unread",
        "peer: failing",
        "lake: in use",
    ] {
        page.wait_for_text("#flow", text);
    }
    assert_eq!(page.value(FITS_THE_WINDOW), true);
    // Three from the source, one to each of four sinks, and one into the member's buffer.
    assert_eq!(page.value("document.querySelectorAll('#links path').length"), 8);
}

#[test]
#[ignore = "needs chromium"]
fn thirty_parts_with_long_names_stay_readable() {
    let mut site = Site::new();
    let port = site.with_admin();
    let mut parts = String::new();
    for number in 0..10 {
        let name = format!("{number:w>40}");
        let folder = site.spool.join(number.to_string());
        std::fs::create_dir(&folder).unwrap();
        // The first source has 26 files that fail, and the second has only lines that are rejected.
        for file in 0..if number == 0 { 26 } else { 1 } {
            let line = if number == 0 { "short\nmuch too long\n" } else { "short\n" };
            site.drop_file(format!("{number}/{file}"), line);
        }
        let interceptors = if number == 1 { "{ type = 'json' }" } else { "" };
        parts += &format!(
            "[sources.{name}]\ntype = 'spooldir'\ndir = {folder:?}\nchannels = '{name}'\n\
             max_line = 8\ninterceptors = [{interceptors}]\n[channels.{name}]\ncapacity = '1MiB'\n\
             [sinks.{name}]\ntype = 'object_store'\nchannel = '{name}'\nurl = 'out/{number}'\n\
             roll.count = 1\n"
        );
    }
    site.parts = Some(parts);
    let _agent = site.daemon();
    let mut page = Browser::open(port, 390);
    page.wait_for_text("#errors", "6 more");
    page.wait_for_text("#errors", "rejected as ");
    // Rejected events make no such object.
    wait_for("each sink's last object", || page.text("#sinks").matches("last: ").count() == 9);
    page.wait_for_text("#sinks .card:nth-child(2)", "1 rejected");
    page.wait_for_text("#sinks .card:nth-child(2)", "0 published");
    let colours = "new Set([...document.querySelectorAll('#rate i')].map(key => key.style.color))";
    assert_eq!(page.value(&format!("{colours}.size")), 20);
    assert_eq!(page.value("document.querySelectorAll('#rate li svg').length"), 20);
    let list = "document.querySelector('#errors ul')";
    assert_eq!(page.value(&format!("{list}.scrollTop = 60, draw(), {list}.scrollTop")), 60);
    for width in [390, 834, 910, 1280] {
        page.resize(width);
        page.value("dispatchEvent(new Event('resize'))");
        assert_eq!(page.value(FITS_THE_WINDOW), true, "at {width} px");
        let message = page.value("document.querySelector('#errors li p:last-child').clientWidth");
        assert!(message.as_u64() > Some(280), "{message} px of {width}");
        let name = page.value("document.querySelector('#channels h3').clientWidth");
        assert!(name.as_u64() > Some(170), "{name} px of {width}");
    }
}

#[test]
#[ignore = "needs chromium"]
fn it_lists_a_collectors_senders_as_text() {
    let mut collector = Site::new();
    let mut edge = Site::new();
    let avro = free_port();
    collector.set_source(&format!("type = 'avro'\nlisten = {avro}"));
    edge.parts = Some(format!(
        "[sources.s]\ntype = 'spooldir'\ndir = 'spool'\nchannels = 'c'\n[channels.c]\n\
         [sinks.'<em>']\ntype = 'avro'\nchannel = 'c'\naddress = {avro}"
    ));
    let port = collector.with_admin();
    let _collector = collector.daemon();
    let sender = edge.daemon();
    let mut page = Browser::open(port, 390);
    page.wait_for_text("#senders", "/<em> 0 events/s, no lag");
    // A sender that keeps its connection and says nothing comes first, whatever the others' lag.
    let first = page.value(
        "{ const { senders } = latest.status.sources[0]; senders[0].lag_events = 9; \
         senders.push({ ...senders[0], name: 'frozen', silent: true, lag_events: 0 }); draw(); \
         document.querySelector('#senders p:last-child').innerText }",
    );
    assert_eq!(first, "frozen silent, lag unknown");
    sender.kill();
    page.wait_for_text("#senders", "not connected, lag unknown");
    assert_eq!(page.text("#attention"), "1 silent sender");
    assert_eq!(page.value(FITS_THE_WINDOW), true);
}

#[test]
#[ignore = "needs chromium"]
fn rejected_events_lead_the_page_until_they_are_replayed() {
    let (mut site, port) = unreplayed::with_five_rejected();
    let _agent = site.daemon();
    let mut page = Browser::open(port, 390);
    page.wait_for_text("#attention", "5 rejected events");
    assert_eq!(page.text("#health"), "Needs attention");
    for text in
        ["/two  spaces.log", "/\\xB2\\xE2.log", "/out/_rejected", "--sink lake", "5 not_json"]
    {
        page.wait_for_text("#unreplayed", text);
    }
    assert_eq!(page.value(FITS_THE_WINDOW), true);

    // A triple click selects from the alarm to the start of the next section.
    page.value(
        "getSelection().setBaseAndExtent(document.querySelector('#alarms b'), 0, \
         document.querySelector('#flow h2'), 0)",
    );
    site.source.clear();
    site.run(&["reload"]).exits(0);
    site.run(&["replay", "--sink", "lake"]).exits(0);
    page.wait_for_text("#health", "Healthy");
    assert_eq!(page.value("document.querySelector('#rejections').hidden"), true);
    assert_eq!(page.value("document.querySelectorAll('.paused, .alarm').length"), 0);
}
