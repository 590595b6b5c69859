//! `belay demo`: a real pod with real tools, driven by a scripted model.

use belay::model::scripted::{Script, Step};
use belay::{EventKind, Events, PodHandle, Settings};
use belay_tools::Approve;
use serde_json::json;

use crate::config::Options;
use crate::failure::{Failure, Result};
use crate::home::{Home, Store};
use crate::host::{Host, Purpose, Setup};
use crate::output::{describe, say};
use crate::signals::Signals;

fn script() -> Script {
    let bash = |command| json!({ "command": command });
    let test = "test \"$(sh sum.sh)\" = 5 && echo passed";
    Script::new([
        Step::text("I will write it, and test it.")
            .and_call("write", json!({"path": "sum.sh", "content": "echo $((2 + 3))\n"}))
            .and_call("bash", bash(format!("echo warming up; sleep 600; {test}"))),
        Step::text("The file stands, but the test was interrupted. I will run it again.")
            .and_call("bash", bash(test.into())),
        Step::text("sum.sh prints 5."),
        Step::call(
            "bash",
            bash("trap 'echo cleaned up; exit' TERM; echo serving; sleep 600 & wait".into()),
        ),
    ])
}

pub async fn demo() -> Result {
    let mut signals = Signals::catch()?;
    let scratch = tempfile::Builder::new().prefix("belay-demo-").tempdir()?;
    let folder = scratch.path().canonicalize()?.join("work");
    std::fs::create_dir(&folder)?;
    let host = Host::new(Store::local(Home::at(&scratch.path().join("home")))?);
    let flags = Options {
        folder: Some(folder),
        // Every command is written above.
        approve: Some(Approve::All),
        model: "ollama/scripted".parse().ok(),
        ..Options::default()
    };
    let mut setup = Setup::new(&host.store.home, &Settings::default(), &flags, Purpose::Upkeep)?;
    setup.model = script().model();
    let pod = host.coding_pod("demo", setup)?.spawn().await?;
    let toured = signals.unless_caught(tour(&pod)).await;
    pod.shutdown().await?;
    toured?
}

async fn tour(pod: &PodHandle) -> Result {
    say(
        "The model here is scripted: it is no LLM. The pod, its tools and its journal are real.\n",
    )?;
    let events = &mut pod.events();
    let is_printing = |event: &EventKind| matches!(event, EventKind::ToolOutput { .. });
    let has_ended = |event: &EventKind| matches!(event, EventKind::TurnEnd { .. });

    pod.run("Write a script that adds 2 and 3").await?;
    show_until(events, is_printing).await?;
    say("\n== Pause, in mid-command")?;
    pod.pause().await?;
    show_until(events, has_ended).await?;
    say("\n== Resume: finished work is kept, and nothing runs twice unasked")?;
    pod.resume().await?;
    show_until(events, has_ended).await?;

    say("")?;
    pod.run("Start a server").await?;
    show_until(events, is_printing).await?;
    say("\n== Cancel: the command gets to clean up, and no process is left")?;
    pod.cancel().await?;
    show_until(events, has_ended).await?;
    say("\nFor real work, set a key and use `belay run`.")
}

async fn show_until(events: &mut Events, is_last: impl Fn(&EventKind) -> bool) -> Result {
    while let Some(event) = events.next().await {
        let event = event?.kind;
        match &event {
            EventKind::Text { text } => say(format!("scripted model: {text}"))?,
            event => describe(event, 6).map_or(Ok(()), say)?,
        }
        if is_last(&event) {
            return Ok(());
        }
        if let EventKind::TurnEnd { cause, .. } = event {
            return Err(Failure::failed(format!(
                "the turn ended early: {}",
                cause.unwrap_or_default()
            )));
        }
    }
    Err(Failure::failed("the pod stopped early"))
}
