//! `belay log`.

use std::io::{BufWriter, StdoutLock, Write};

use belay::{Event, EventKind};

use crate::failure::Result;
use crate::home::Store;
use crate::output::{describe, inert, json_line};

/// Of a call's output. `--json` has all of it.
const MAX_LINES: usize = 20;

struct Log {
    out: BufWriter<StdoutLock<'static>>,
    json: bool,
    last_seq: u64,
    in_mid_line: bool,
}

impl Log {
    fn print(&mut self, event: &Event) -> Result {
        self.last_seq = event.seq.unwrap_or(self.last_seq);
        if self.json {
            return Ok(self.out.write_all(json_line(event).as_bytes())?);
        }
        if let EventKind::Text { text } = &event.kind {
            self.in_mid_line = !text.ends_with('\n');
            return Ok(self.out.write_all(inert(text).as_bytes())?);
        }
        let line = describe(&event.kind, MAX_LINES);
        let ends_text = line.is_some() || matches!(event.kind, EventKind::TurnEnd { .. });
        if ends_text && std::mem::take(&mut self.in_mid_line) {
            writeln!(self.out)?;
        }
        Ok(line.map_or(Ok(()), |line| writeln!(self.out, "{}", inert(&line)))?)
    }

    async fn catch_up(&mut self, store: &Store, name: &str) -> Result {
        let mut transcript = store.pod(name).await?.transcript(self.last_seq);
        while let Some(events) = transcript.next_page().await? {
            events.iter().try_for_each(|event| self.print(event))?;
        }
        Ok(self.out.flush()?)
    }
}

pub async fn log(store: &Store, name: &str, json: bool, follow: bool) -> Result {
    let out = BufWriter::new(std::io::stdout().lock());
    let mut log = Log { out, json, last_seq: 0, in_mid_line: false };
    log.catch_up(store, name).await?;
    if !follow {
        return Ok(());
    }
    if let Some(client) = store.connect(name).await?
        && let Ok(mut events) = client.subscribe(Some(log.last_seq)).await
    {
        while let Some(event) = events.next().await {
            log.print(&event?)?;
            log.out.flush()?;
        }
    }
    // A host that stops does not wait long for a slow reader.
    log.catch_up(store, name).await
}
