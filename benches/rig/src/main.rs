//! 200 steps of an in-process tool that returns 2 KB, streamed over loopback Chat Completions.

mod server;

use std::convert::Infallible;
use std::io::{BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use belay::journal::{Journal, Memory};
use belay::model::ModelOptions;
use belay::{Model, Pod, Sqlite};
use futures_util::StreamExt;
use rig::providers::openai::OpenAIConfig;
use serde_json::json;

const STEPS: usize = 200;
const OUTPUT: usize = 2048;
/// How many steps count as the start, and as the end.
const EDGE: usize = 10;
const ROUNDS: usize = 15;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Page {
    page: usize,
}

fn text_of(Page { page }: Page) -> String {
    format!("{page:>15}\n").repeat(OUTPUT / 16)
}

async fn with_belay(server: SocketAddr, journal: impl Journal) -> Result<()> {
    let model = Model::open(&ModelOptions {
        model: Some("openai-chat/scripted".into()),
        base_url: Some(format!("http://{server}/v1")),
        ..ModelOptions::default()
    })?;
    let fetch = belay::tool("fetch", "Fetch a page", |page| async { Ok(text_of(page)) });
    let pod = Pod::builder(format!("p{}", server.port()), model).journal(journal).tool(fetch);
    let pod = pod.spawn().await?;
    ensure!(pod.run("Go.").await?.await?.answer == "Done.");
    Ok(pod.shutdown().await?)
}

struct Fetch;

impl rig::tool::PortableTool for Fetch {
    const NAME: &str = "fetch";
    type Args = Page;
    type Output = String;
    type Error = Infallible;

    fn description(&self) -> String {
        "Fetch a page".into()
    }

    fn parameters(&self) -> serde_json::Value {
        json!({"type": "object", "properties": {"page": {"type": "integer"}}})
    }

    async fn call(&self, page: Page) -> Result<String, Infallible> {
        Ok(text_of(page))
    }
}

async fn with_rig(server: SocketAddr) -> Result<()> {
    let client = OpenAIConfig::new("unused").with_base_url(format!("http://{server}/v1")).client();
    let agent = rig::AgentBuilder::new(client.chat("scripted")).tool(Fetch).build();
    let mut stream = agent.prompt("Go.").max_turns(STEPS + 1).stream();
    while let Some(item) = stream.next().await {
        item?;
    }
    Ok(())
}

/// The floor: as many bytes, and nothing else.
fn with_a_socket(server: SocketAddr) -> Result<()> {
    let (mut socket, mut reply) = (BufReader::new(TcpStream::connect(server)?), Vec::new());
    socket.get_ref().set_nodelay(true)?;
    let body = vec![b' '; (STEPS + 1) * (OUTPUT + 300)];
    for step in 1..=STEPS + 1 {
        let body = &body[..step * (OUTPUT + 300)];
        let head = format!("POST / HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len());
        socket.get_mut().write_all(head.as_bytes())?;
        socket.get_mut().write_all(body)?;
        server::read_message(&mut socket, &mut reply)?;
    }
    Ok(())
}

fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let names = ["rig", "belay, in memory", "belay, on SQLite", "a bare socket"];
    let dir = tempfile::tempdir()?;
    let sqlite = Sqlite::open(dir.path().join("journal.db"))?;
    let mut edges = names.map(|_| (Vec::new(), Vec::new()));
    // By turns, so that a busy spell of the machine hits all alike.
    for turn in 0..ROUNDS * names.len() {
        let (who, (server, serving)) = (turn % names.len(), server::start()?);
        match who {
            0 => with_rig(server).await?,
            1 => with_belay(server, Memory::default()).await?,
            2 => with_belay(server, sqlite.clone()).await?,
            _ => with_a_socket(server)?,
        }
        let steps = serving.join().map_err(|_| anyhow!("the server panicked"))??;
        edges[who].0.extend(&steps[..EDGE]);
        edges[who].1.extend(&steps[STEPS - EDGE..]);
    }
    println!("{:<18} {:>9} {:>9}   (ms a step, median)", "", "first 10", "last 10");
    for (name, (first, last)) in names.into_iter().zip(edges) {
        println!("{name:<18} {:>9.3} {:>9.3}", median_ms(first), median_ms(last));
    }
    Ok(())
}
