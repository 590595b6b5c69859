//! What a call that does nothing costs, from building it to holding its report.

use std::time::Instant;

use anyhow::ensure;
use belay_call::{Command, Group, Keepers, Outcome, Result, Stdio, Strategy, Task, Worker};
use tokio::runtime::Builder;

fn main() -> Result<()> {
    belay_call::enter([Worker::plain("nothing", async |(): ()| Ok(()))]);
    let runtimes = [
        ("current-thread runtime", Builder::new_current_thread().enable_all().build()?),
        ("multi-thread runtime", Builder::new_multi_thread().enable_all().build()?),
    ];
    for (name, runtime) in runtimes {
        println!("{name:<32}{:>12}{:>12}", "median µs", "p99 µs");
        // The waiter is a task, as it is in a pod.
        runtime.block_on(runtime.spawn(measure_all()))??;
    }
    Ok(())
}

async fn measure_all() -> Result<()> {
    let nothing = |strategy| Task::plain(async { Ok(()) }).strategy(strategy);
    measure("inline", 100_000, || call(nothing(Strategy::Inline))).await?;
    measure("task", 100_000, || call(nothing(Strategy::Task))).await?;
    measure("task, in a group of one", 100_000, || in_group(nothing(Strategy::Task))).await?;
    measure("thread", 5_000, || call(nothing(Strategy::Thread))).await?;
    measure("process", 300, || call(Task::process(&Keepers::default(), "nothing", ()))).await?;
    measure("`true` under an idle keeper", 300, || call(command(Keepers::default()))).await?;
    let program = std::env::current_exe()?;
    measure("`true` under a new keeper", 300, || call(command(Keepers::with_helper(&program))))
        .await?;
    measure("`true` by std, to compare", 300, || async {
        Ok(std::process::Command::new("/usr/bin/true").status().map(drop)?)
    })
    .await
}

fn command(keepers: Keepers) -> Task<()> {
    Task::cooperative(async move |cx| {
        let (stdio, _printed) = Stdio::captured()?;
        let mut child = keepers.spawn(&cx, Command::new("/usr/bin/true", [""; 0]), stdio).await?;
        ensure!(child.wait(&cx).await?.status.success());
        Ok(())
    })
}

async fn call(task: Task<()>) -> Result<()> {
    let outcome = task.join().await.outcome;
    ensure!(matches!(outcome, Outcome::Ok(())), "{outcome:?}");
    Ok(())
}

async fn in_group(task: Task<()>) -> Result<()> {
    let mut group = Group::new(1);
    group.push(task);
    ensure!(matches!(group.join().await[0].outcome, Outcome::Ok(())));
    Ok(())
}

async fn measure<F>(name: &str, rounds: usize, round: impl Fn() -> F) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let mut micros = Vec::with_capacity(rounds);
    for _ in 0..rounds {
        let began = Instant::now();
        round().await?;
        micros.push(began.elapsed().as_secs_f64() * 1e6);
    }
    micros.sort_by(f64::total_cmp);
    println!("  {name:<30}{:>12.2}{:>12.2}", micros[rounds / 2], micros[rounds * 99 / 100]);
    Ok(())
}
