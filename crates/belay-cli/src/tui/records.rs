//! What the UI reads straight from the journal, which is there before any host is.

use std::io::{BufWriter, Write};
use std::path::Path;

use belay::{Event, EventKind};

use super::attachments;
use super::render::Transcript;
use crate::failure::Result;
use crate::home::Store;

/// How many entries are read on attaching, whatever the pod's age: some sixty calls.
const TAIL: u64 = 300;
/// How many pods' prompts the editor can recall.
const RECALLED_PODS: usize = 10;

#[derive(Default)]
pub struct Tail {
    pub events: Vec<Event>,
    pub last_seq: u64,
    pub is_cut: bool,
}

/// A pod's latest events.
pub async fn tail(store: &Store, name: &str) -> Result<Tail> {
    let pod = store.pod(name).await?;
    let (last_seq, mut events) = (pod.head().last_seq, Vec::new());
    let mut pages = pod.transcript(last_seq.saturating_sub(TAIL));
    while let Some(page) = pages.next_page().await? {
        events.extend(page);
    }
    Ok(Tail { events, last_seq, is_cut: last_seq > TAIL })
}

/// What was typed to the latest pods in `folder`, oldest first.
pub async fn prompts_in(store: &Store, folder: &Path) -> Result<Vec<String>> {
    let mut prompts = Vec::new();
    for pod in store.used(Some(folder)).await?.iter().take(RECALLED_PODS).rev() {
        for event in tail(store, &pod.name).await?.events {
            if let EventKind::User { text, .. } = event.kind {
                prompts.push(attachments::split(&text).0.to_owned());
            }
        }
    }
    Ok(prompts)
}

/// Writes the whole transcript, with nothing folded.
pub async fn write_all(
    store: &Store,
    name: &str,
    width: usize,
    colour: bool,
    out: impl Write,
) -> Result {
    let (mut transcript, mut out) = (Transcript::whole(width), BufWriter::new(out));
    let mut pages = store.pod(name).await?.transcript(0);
    loop {
        let page = pages.next_page().await?;
        let is_last = page.is_none();
        page.into_iter().flatten().for_each(|event| transcript.apply(event));
        if is_last {
            transcript.end_reply();
        }
        for row in transcript.take_done().iter().flat_map(|line| line.wrap(width)) {
            writeln!(out, "{}", row.paint(colour))?;
        }
        if is_last {
            return Ok(out.flush()?);
        }
    }
}
