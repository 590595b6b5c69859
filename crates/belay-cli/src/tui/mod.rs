//! The terminal UI: a client of a pod's socket and journal, with no state of its own.

mod attachments;
mod editor;
mod menu;
mod question;
mod records;
mod render;
mod session;
mod term;
mod top;
mod wire;

use self::session::converse;
use self::term::Terminal;
use crate::config::Options;
use crate::failure::{Failure, Result};
use crate::home::Store;
use crate::signals::Signals;

/// `belay`, and with `continues` `belay -c`.
pub async fn open(store: &Store, continues: bool, flags: Options) -> Result {
    in_terminal(async |terminal| {
        let folder = flags.folder_or_current()?;
        let name = if continues {
            let last = store.used(Some(&folder)).await?.into_iter().next();
            let none = || format!("no pod has worked in {}: `belay` starts one", folder.display());
            last.ok_or_else(|| Failure::failed(none()))?.name
        } else {
            store.new_name(&folder).await?
        };
        converse(store, terminal, name, flags).await
    })
    .await
}

pub async fn attach(store: &Store, name: String, flags: Options) -> Result {
    store.pod(&name).await?;
    in_terminal(async |terminal| converse(store, terminal, name, flags).await).await
}

pub async fn top(store: &Store) -> Result {
    in_terminal(async |terminal| top::top(store, terminal).await).await
}

/// A signal ends the UI alone: pods are in other processes, and go on.
async fn in_terminal(work: impl AsyncFnOnce(&mut Terminal) -> Result) -> Result {
    let mut signals = Signals::catch()?;
    let mut terminal = Terminal::open()?;
    let mut work = std::pin::pin!(work(&mut terminal));
    loop {
        match signals.unless_caught(work.as_mut()).await {
            // It was typed at an editor or a pager.
            Err(caught) if caught.is_ctrl_c() && term::is_lent() => {}
            done => return done?,
        }
    }
}
