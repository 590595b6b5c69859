//! A tool in a process of its own: one call crashes, one never yields, and the pod goes on.

use std::time::Duration;

use anyhow::ensure;
use belay::call::{Keepers, Worker};
use belay::model::scripted::{Script, Step};
use belay::{EventKind, Outcome, Pod, Result, Tool};
use serde_json::json;

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Convert {
    file: String,
}

/// Stands for a native library that cannot be trusted with every file.
async fn convert(Convert { file }: Convert) -> Result<String> {
    match file.as_str() {
        "corrupt.doc" => std::process::exit(70),
        "endless.doc" => loop {
            std::thread::park();
        },
        _ => Ok(format!("{file} is converted")),
    }
}

fn main() -> Result<()> {
    // Workers are this program, executed again. In one of them, this never returns.
    belay::enter([Worker::plain("convert", convert)]);
    run()
}

#[tokio::main(flavor = "current_thread")]
async fn run() -> Result<()> {
    let calls = ["corrupt.doc", "endless.doc", "letter.doc"]
        .map(|file| Step::call("convert", json!({"file": file})));
    let script = Script::new(calls.into_iter().chain([Step::text("One of three worked.")]));
    let convert = Tool::<Convert>::process("convert", "Convert a document", Keepers::default())
        .timeout(Duration::from_secs(2));
    let pod = Pod::builder("clerk", script.model()).tool(convert).spawn().await?;

    let (mut events, mut outcomes) = (pod.events(), Vec::new());
    pod.run("Convert my documents").await?.await?;
    pod.shutdown().await?;
    while let Some(event) = events.next().await {
        if let EventKind::ToolResult { outcome, output, .. } = event?.kind {
            println!("{outcome}: {output}");
            outcomes.push(outcome);
        }
    }
    ensure!(outcomes == [Outcome::Error, Outcome::Killed, Outcome::Ok]);
    Ok(())
}
