//! A Chat Completions server on loopback, which asks for one call after another and times them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{OUTPUT, STEPS};

/// Serves one conversation. A step lasts from a reply to the next request's last byte.
pub fn start() -> Result<(SocketAddr, JoinHandle<Result<Vec<Duration>>>)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    Ok((listener.local_addr()?, std::thread::spawn(move || serve(&listener))))
}

fn serve(listener: &TcpListener) -> Result<Vec<Duration>> {
    let accept = || listener.accept().map(|(socket, _)| BufReader::new(socket));
    let (mut client, mut body, mut steps) = (accept()?, Vec::new(), Vec::new());
    let mut replied: Option<Instant> = None;
    for step in 0..=STEPS {
        while !read_message(&mut client, &mut body)? {
            client = accept()?;
        }
        steps.extend(replied.map(|at| at.elapsed()));
        let reply = reply(step);
        replied = Some(Instant::now());
        client.get_mut().write_all(reply.as_bytes())?;
    }
    ensure!(body.len() > STEPS * OUTPUT, "the last request lacks some results");
    Ok(steps)
}

/// Reads one HTTP message's body. `false` if the peer has hung up.
pub fn read_message(peer: &mut BufReader<TcpStream>, body: &mut Vec<u8>) -> Result<bool> {
    let mut head = String::new();
    while peer.read_line(&mut head).unwrap_or(0) > 2 {}
    if head.is_empty() {
        return Ok(false);
    }
    head.make_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    body.resize(length.context("no content-length")?.parse()?, 0);
    peer.read_exact(body)?;
    Ok(true)
}

fn reply(step: usize) -> String {
    let function = json!({"name": "fetch", "arguments": format!(r#"{{"page":{step}}}"#)});
    let call =
        json!({"index": 0, "id": format!("c{step}"), "type": "function", "function": function});
    let (delta, finish) = match step {
        STEPS => (json!({"role": "assistant", "content": "Done."}), "stop"),
        _ => (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls"),
    };
    let chunk = json!({
        "id": "reply", "object": "chat.completion.chunk", "created": 0, "model": "scripted",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11},
    });
    let body = format!("data: {chunk}\n\ndata: [DONE]\n\n");
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream";
    format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}
