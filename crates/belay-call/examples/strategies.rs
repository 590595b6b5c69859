//! The four strategies in one group, stopped by one cancel.

use std::time::Duration;

use anyhow::ensure;
use belay_call::{Cx, Group, Keepers, Outcome, Result, Strategy, Task, Worker};

async fn watch(cx: Cx) -> Result<()> {
    cx.commit()?;
    cx.output("watching");
    Err(cx.until_interrupted().await.into())
}

fn watch_blocking(cx: Cx) -> Result<()> {
    cx.commit()?;
    cx.output("watching");
    Ok(cx.sleep(Duration::MAX)?)
}

fn main() -> Result<()> {
    belay_call::enter([Worker::cooperative("watch", |(): (), cx| watch(cx))]);
    run()
}

#[tokio::main(flavor = "current_thread")]
async fn run() -> Result<()> {
    let tasks = [
        Task::cooperative(watch).strategy(Strategy::Inline),
        Task::cooperative(watch).strategy(Strategy::Task),
        Task::blocking(watch_blocking),
        Task::process(&Keepers::default(), "watch", ()),
    ];
    let (tell, mut told) = tokio::sync::mpsc::channel(4);
    let mut group = Group::new(4);
    for task in tasks {
        let tell = tell.clone();
        group.push(task.on_output(move |_| _ = tell.try_send(())));
    }

    let all = group.handle();
    tokio::spawn(async move {
        for _ in 0..4 {
            told.recv().await;
        }
        all.cancel();
    });
    for (strategy, report) in ["inline", "task", "thread", "process"].iter().zip(group.join().await)
    {
        println!("{strategy}: {}", report.outcome.name());
        ensure!(matches!(report.outcome, Outcome::Interrupted(_)), "{report:?}");
    }
    Ok(())
}
