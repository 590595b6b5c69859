//! The `fetch` tool, against servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use serde_json::json;

use super::stage::{Stage, Told};
use crate::support::Reply;

/// Gives its origin, and the paths that it is asked for.
fn serve(answer: impl Fn(&str, &mut TcpStream) + Send + 'static) -> (String, Receiver<String>) {
    let (listener, (tell, asked)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let _ = tell.send(path.to_owned());
            answer(path, &mut client);
        }
    });
    (origin, asked)
}

fn send(client: &mut TcpStream, status: u16, header: &str, body: &[u8]) {
    let _ = client
        .write_all(&[format!("HTTP/1.1 {status} -\r\n{header}\r\n\r\n").as_bytes(), body].concat());
}

fn fetch(url: impl AsRef<str>) -> Reply {
    Reply::call("fetch", json!({"url": url.as_ref()}))
}

fn fetched(status: u16, kind: &str, body: impl Into<Vec<u8>>) -> Told {
    let (header, body) = (format!("content-type: {kind}"), body.into());
    let (origin, _) = serve(move |_, client| send(client, status, &header, &body));
    let [told] = Stage::plain().results(&["--allow-net"], [fetch(format!("{origin}/docs/a"))]);
    Told { output: told.output.replace(&origin, "ORIGIN"), ..told }
}

#[test]
fn html_becomes_readable_text() {
    let page = "<!doctype html><title>A &amp; B</title><style>p{}</style><script>if (a<b) '</p>'</script>
        <h2>Use <code>it</code></h2><p>One\n   <b>two</b>, <a href=b>three</a><a href=c></a>.<br>Four
        <ul><li>a<li><a href='#top'>b</a></ul><pre>fn  x()\n  &lt;<i>y</i>&gt;</pre><svg><text>no</text></svg>
        <table><tr><th>k<th>v<tr><td>1<td><img alt=pic src=x></table>";
    let text = "A & B\n\n## Use `it`\n\nOne two, [three](ORIGIN/docs/b).\nFour\n\n- a\n- b\n\n\
                ```\nfn  x()\n  <y>\n```\n\n| k | v\n| 1 | pic";
    assert_eq!(fetched(200, "text/html", page).output, text);
    fetched(200, "text/html", "<div>".repeat(100_000) + "deep").is("ok", "deep");
}

#[test]
fn encodings_failures_and_binaries_are_told_apart() {
    assert_eq!(fetched(200, "application/json", "{\"a\": \"<é>\"}").output, "{\"a\": \"<é>\"}");
    fetched(200, "text/plain; charset=KOI8-R", b"\xc4\xc1").is("ok", "да");
    fetched(200, "text/html", b"<meta charset='shift_jis'>\x93\xfa").is("ok", "日");
    fetched(200, "text/plain", b"caf\xe9 au lait").is("ok", "café");
    fetched(200, "application/zip", b"PK\0\0").is("error", "is not text");
    fetched(404, "text/plain", "no such page").is("error", "no such page").is("error", "404");
}

#[test]
fn an_endless_page_is_cut_and_its_rest_can_be_read() {
    let (origin, _) = serve(|_, client| {
        send(client, 200, "content-type: text/plain", b"");
        let lines =
            |from: u32| String::from_iter((from..from + 1000).map(|n| format!("line {n}\n")));
        let _ = (0..).try_for_each(|block| client.write_all(lines(block * 1000 + 1).as_bytes()));
    });
    let rest =
        Reply::call("grep", json!({"pattern": "^line 99999$", "path": "../home/pods/p/output"}));
    let [page, rest] = Stage::plain().results(&["--allow-net", "--pod=p"], [fetch(origin), rest]);
    assert!(page.is("ok", "It goes on at line").is("ok", "first 8 MiB").output.len() < 33 << 10);
    rest.is("ok", ":99999:line 99999");
}

#[test]
fn each_new_host_asks_after_a_redirect_too() {
    let (other, at_other) = serve(|_, client| send(client, 200, "a: b", b"far"));
    let away = format!("location: {other}/far");
    let (origin, at_first) = serve(move |path, client| match path {
        "/near" => send(client, 301, "location: /page", b""),
        "/away" => send(client, 302, &away, b""),
        _ => send(client, 200, "a: b", b"near"),
    });
    let (near, away) = (format!("{origin}/near"), format!("{origin}/away"));
    let stage = Stage::plain();
    stage.results(&[], [fetch(&near)])[0].is("denied", "--allow-net");
    assert!(at_first.try_recv().is_err());

    let mut log = stage.follow(&[], [fetch(&near), fetch(&away), fetch(format!("{other}/far"))]);
    stage.ok(&["approve", "p", &log.asks(&near), "--always"]);
    log.told().is("ok", "near");
    log.told().is("error", &format!("fetch {other}/far"));
    let id = log.asks(other.trim_start_matches("http://"));
    assert!(at_other.try_recv().is_err());
    stage.ok(&["approve", "p", &id]);
    log.told().is("ok", "far");
    log.until("turn_end");
    stage.results(&["--approve=all"], [fetch(away)])[0].is("ok", "far");
}

#[test]
fn only_web_urls_are_fetched_and_redirects_end() {
    let (origin, _) = serve(|path, client| match path {
        "/file" => send(client, 302, "location: file:///x", b""),
        _ => send(client, 302, "location: /again", b""),
    });
    let calls =
        [fetch("file:///x"), fetch("no url"), fetch(format!("{origin}/file")), fetch(origin)];
    let [file, bad, to_file, endless] = Stage::plain().results(&["--allow-net"], calls);
    file.is("error", "Only http");
    bad.is("error", "URL");
    to_file.is("error", "Only http");
    endless.is("error", "redirects over");
}

#[test]
fn a_cancel_hangs_up() {
    let (tell, hung_up) = channel();
    let (origin, asked) = serve(move |_, client| tell.send(client.read(&mut [0]).ok()).unwrap());
    let stage = Stage::plain();
    let mut log = stage.follow(&["--allow-net"], [fetch(origin)]);
    asked.recv().unwrap();
    stage.ok(&["cancel", "p"]);
    log.told().is("interrupted", "");
    assert_ne!(hung_up.recv().unwrap(), Some(1));
}
