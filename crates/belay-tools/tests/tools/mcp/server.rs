//! An MCP server, written straight from the protocol. On stdio it is this binary, run again.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Read, Write, stdin};
use std::net::{TcpListener, TcpStream};
use std::{env, process, thread};

use serde_json::{Value, json};
use tokio::sync::watch;

pub const FLAG: &str = "--mcp-server";
const PAGE: usize = 4;

#[derive(Default)]
struct Server {
    /// Speaks only the protocol that has no `initialize`.
    modern: bool,
    grown: bool,
    /// The id of a call that is never answered unless it is cancelled, and then too late.
    slow: Option<Value>,
}

impl Server {
    fn tools(&self) -> Vec<Value> {
        let long = "long_".repeat(20);
        let plain =
            ["echo", "slow", "fail", "refuse", "die", "grow", "env", "a.b", "a_b", "a/b", &long];
        let plain = plain.into_iter().chain(self.grown.then_some("grown"));
        let tool = |name: &str| json!({"name": name, "inputSchema": {"type": "object"}});
        let either = json!({"oneOf": [
            {"properties": {"ids": {"type": "array"}}},
            {"properties": {"name": {"type": "string"}}},
        ]});
        let special = [
            json!({"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}),
            json!({"name": "either", "inputSchema": either}),
        ];
        plain.map(tool).chain(special).collect()
    }

    /// What it sends in answer to `message`.
    fn answer(&mut self, message: &Value) -> Vec<Value> {
        let (id, params) = (&message["id"], &message["params"]);
        let result = |result| json!({"jsonrpc": "2.0", "id": id, "result": result});
        let error = |code, text| json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}});
        let news = |method, params| json!({"jsonrpc": "2.0", "method": method, "params": params});
        let text = |text: &str| json!({"content": [{"type": "text", "text": text}]});
        let (arguments, info) = (&params["arguments"], json!({"name": "test", "version": "1"}));

        match (message["method"].as_str().unwrap(), params["name"].as_str().unwrap_or_default()) {
            ("initialize", _) if !self.modern => vec![result(json!({
                "protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info,
            }))],
            ("server/discover", _) if self.modern => vec![result(json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"],
                "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private",
            }))],
            ("tools/list", _) => {
                let start = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
                let (tools, next) = (self.tools(), start + PAGE);
                let cursor = (next < tools.len()).then(|| next.to_string());
                vec![result(
                    json!({"tools": tools[start..next.min(tools.len())], "nextCursor": cursor}),
                )]
            }
            ("tools/call", "echo") => vec![result(arguments.clone())],
            ("tools/call", "look") if arguments["flood"] == true => {
                vec![result(text(&"x".repeat(17 << 20)))]
            }
            ("tools/call", "env") => {
                let value = env::var(arguments["name"].as_str().unwrap());
                vec![result(text(value.as_deref().unwrap_or("unset")))]
            }
            ("tools/call", "slow") => {
                self.slow = Some(id.clone());
                let token = &params["_meta"]["progressToken"];
                let progress =
                    json!({"progressToken": token, "progress": 1, "total": 2, "message": "half"});
                vec![news("notifications/progress", progress)]
            }
            ("tools/call", "fail") => {
                vec![result(json!({"isError": true, "content": text("no luck")["content"]}))]
            }
            ("tools/call", "refuse") => vec![error(-32602, "bad argument")],
            ("tools/call", "die") => {
                eprintln!("out of cheese");
                process::exit(3)
            }
            ("tools/call", "grow") => {
                self.grown = true;
                vec![news("notifications/tools/list_changed", json!({})), result(text("grew"))]
            }
            ("tools/call", name) => vec![result(text(name))],
            ("notifications/cancelled", _) => {
                let slow = self.slow.take_if(|slow| *slow == params["requestId"]);
                Vec::from_iter(
                    slow.map(|id| json!({"jsonrpc": "2.0", "id": id, "result": text("late")})),
                )
            }
            _ if id.is_null() => Vec::new(),
            _ => vec![error(-32601, "no such method")],
        }
    }
}

/// Serves on stdio and exits, if this process was started for that. It keeps a `log` in its folder.
pub fn play() {
    let arguments: Vec<String> = env::args().collect();
    let [_, flag, manner] = &arguments[..] else { return };
    if flag != FLAG {
        return;
    }
    let mut log = OpenOptions::new().create(true).append(true).open("log").unwrap();
    let mut server = Server { modern: manner == "modern", ..Server::default() };
    // Servers do this, though the protocol forbids it.
    println!("Listening on stdio");
    eprint!("{}", "noise\n".repeat(20_000));
    for line in stdin().lines().map_while(Result::ok) {
        log.write_all(format!("{line}\n").as_bytes()).unwrap();
        server
            .answer(&serde_json::from_str(&line).unwrap())
            .iter()
            .for_each(|sent| println!("{sent}"));
    }
    fs::write("saved", "").unwrap();
    process::exit(0);
}

/// Serves at `/mcp/`, to which `/mcp` redirects. Gives its port, and the messages that it gets.
pub fn over_http(token: &'static str) -> (u16, watch::Receiver<Vec<Value>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (recorded, requests) = watch::channel(Vec::new());
    thread::spawn(move || {
        let (mut server, mut unfinished) = (Server::default(), Vec::new());
        for mut stream in listener.incoming().flatten() {
            let Some((head, message)) = read_request(&stream) else { continue };
            recorded.send_modify(|all| all.push(message.clone()));
            let (status, sent) = match () {
                () if !head.contains(token) => {
                    ("401 Unauthorized\r\nwww-authenticate: Bearer", vec![])
                }
                () if head.contains(" /mcp ") => ("307 Moved\r\nlocation: /mcp/", vec![]),
                () if !head.starts_with("POST") => ("405 Not Allowed", vec![]),
                () if message["id"].is_null() => ("202 Accepted", vec![]),
                () => (
                    "200 OK\r\ncontent-type: text/event-stream\r\nmcp-session-id: s1",
                    server.answer(&message),
                ),
            };
            let events: String = sent.iter().map(|sent| format!("data: {sent}\n\n")).collect();
            let _ = write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{events}");
            if message["params"]["name"] == "slow" && !sent.is_empty() {
                unfinished.push(stream);
            }
        }
    });
    (port, requests)
}

fn read_request(stream: &TcpStream) -> Option<(String, Value)> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).ok().filter(|length| *length > 0)?;
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some((head, serde_json::from_slice(&body).unwrap_or_default()))
}
