//! The commands: thin clients of a pod's methods and events.

mod control;
mod demo;
mod doctor;
mod input;
mod inspect;
mod log;
mod ls;
mod progress;
mod question;
mod rm;
mod run;
mod tree_events;
mod trust;
#[cfg(feature = "cluster")]
mod worker;

use std::time::Duration;

use belay::Method;

use crate::args::{Args, Command};
use crate::config::{Options, current_folder};
use crate::failure::{Failure, Result};
use crate::home::{Home, Store};
use crate::host::detached;
use crate::output::say;
use crate::tui;

/// A journal that is stuck, which has been reported, must not keep the process too.
const CLOSING: Duration = Duration::from_secs(1);

pub async fn dispatch(Args { command, continues, flags }: Args) -> Result {
    let store = match command {
        Some(Command::Memory) => return memory(&Home::find()?),
        Some(Command::Trust { revoke }) => return trust::trust(&Home::find()?, !revoke),
        Some(Command::Doctor { offline, flags }) => {
            return doctor::doctor(Home::find()?, &here(flags)?, offline).await;
        }
        Some(Command::Demo) => return demo::demo().await,
        Some(Command::Completions { shell }) => return completions(shell),
        _ => Store::open().await,
    };
    let done = match command {
        Some(Command::Host) => detached::serve(store.clone()).await,
        Some(command) => with_store(&store.clone()?, command).await,
        None => tui::open(&store.clone()?, continues, here(flags)?).await,
    };
    if let Ok(store) = store {
        let _ = tokio::time::timeout(CLOSING, store.journal.close()).await;
    }
    done
}

async fn with_store(store: &Store, command: Command) -> Result {
    match command {
        Command::Attach { name, flags } => tui::attach(store, name, here(flags)?).await,
        Command::Top => tui::top(store).await,
        Command::Run(run) => run::run(store, run).await,
        Command::Start { name, flags } => store.start(&name, &here(flags)?).await.map(drop),
        Command::Send(send) => control::send(store, send).await,
        Command::Notify { name, text, key } => control::notify(store, &name, text, key).await,
        Command::Pause { name, gentle } => store.tell(&name, Method::Pause { gentle }).await,
        Command::Resume { name, flags } => store.resume(&name, &here(flags)?).await,
        Command::Cancel { name, call, turn } => {
            store.tell(&name, Method::Cancel { turn, call }).await
        }
        Command::Stop { name } => {
            store.pod(&name).await?;
            store.stop(&name).await.map(drop)
        }
        Command::Wait { name, timeout } => control::wait(store, &name, timeout).await,
        Command::Set { flags, .. } if flags == Options::default() => {
            Err(Failure::usage("give a setting to change: `belay set --help` lists them"))
        }
        Command::Set { name, flags } => store.configure(&name, &here(flags)?).await,
        Command::Approve { name, id, always } => {
            store.tell(&asker(&name, &id), Method::Approve { id, always }).await
        }
        Command::Deny { name, id, reason } => {
            store.tell(&asker(&name, &id), Method::Deny { id, reason }).await
        }
        Command::Ls { json } => ls::ls(store, json).await,
        Command::Status { name, json } => inspect::status(store, &name, json).await,
        Command::Log { name, json, follow } => log::log(store, &name, json, follow).await,
        Command::Withdraw { name, id } => store.tell(&name, Method::Withdraw { input: id }).await,
        Command::Jobs { name, id: Some(id), stop: true } => {
            store.tell(&name, Method::StopJob { id }).await
        }
        Command::Jobs { name, id, .. } => inspect::jobs(store, &name, id).await,
        Command::Compact { name } => {
            store.put_to_work(&name, &Options::default(), &Method::Compact {}).await.map(drop)
        }
        Command::Fork { name, new, at } => store.fork(&name, &new, at).await,
        Command::Rm { older_than: Some(age), .. } => rm::older_than(store, age.0).await,
        Command::Rm { names, force, .. } => store.remove(&names, force).await,
        #[cfg(feature = "cluster")]
        Command::Worker(args) => worker::work(store, args).await,
        #[cfg(not(feature = "cluster"))]
        Command::Worker(_) => Err(Failure::usage(crate::cluster::NOT_BUILT)),
        Command::Acp { flags } => crate::acp::serve(store, here(flags)?).await,
        // `dispatch` has seen to these.
        Command::Trust { .. }
        | Command::Completions { .. }
        | Command::Memory
        | Command::Doctor { .. }
        | Command::Demo
        | Command::Host => Ok(()),
    }
}

fn memory(home: &Home) -> Result {
    say(home.state_dir(home.memory_dir(&current_folder()?))?.to_string_lossy())
}

/// The pod that asked the question `id`: `pod`, or the descendant that the id names.
fn asker(pod: &str, id: &str) -> String {
    belay::asker_of(id).filter(|asker| belay::is_within(asker, pod)).unwrap_or(pod).into()
}

fn completions(shell: clap_complete::Shell) -> Result {
    // Straight to stdout, it would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut <Args as clap::CommandFactory>::command(),
        "belay",
        &mut script,
    );
    say(String::from_utf8_lossy(&script))
}

/// Flags whose paths start at the current folder.
fn here(flags: Options) -> Result<Options> {
    flags.anchored("".as_ref())
}
