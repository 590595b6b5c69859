//! Moves what is due from the inbox into history, each item once.

use belay_model::Part;

use super::{Exit, Flow, Halt, Turn};
use crate::event::Reason;
use crate::fold::entry::{Entry, Item, ItemKind};
use crate::hooks::{OnPrompt, Prompt};
use crate::pen::Pen;

impl Turn {
    /// History order is: each user message with its extras, then notifications.
    pub(super) async fn take_inbox(&mut self) -> Flow {
        let due =
            self.read(|fold| if fold.history.continuing { Vec::new() } else { fold.inbox.due() });
        if due.is_empty() {
            return Ok(());
        }
        // This also fails after a stop, so what arrived since that is left for the next turn.
        self.sync().await?;
        let mut notifications = Vec::new();
        for (input, item) in due {
            match item.kind {
                ItemKind::Prompt(_) => self.deliver_prompt(input, item).await?,
                ItemKind::Notification { source } => {
                    notifications
                        .push((input, Entry::Notification { input, source, text: item.text }));
                }
                ItemKind::Compact => self.deliver_compaction(input).await?,
            }
        }
        for (input, notification) in notifications {
            self.consume(input, [notification]);
        }
        Ok(())
    }

    /// After a stop, the request ends only if the turn is given up.
    async fn deliver_compaction(&self, input: u64) -> Flow {
        let begun = self.ledger().write(|pen| {
            pen.compacting = pen.inbox.get(input).map(|_| input);
            pen.compacting.is_some()
        });
        let compacted = if begun { self.compact_on_demand().await } else { Ok(()) };
        if !matches!(compacted, Err(Exit::Stopped)) {
            self.ledger().write(Pen::end_compaction);
        }
        compacted
    }

    async fn deliver_prompt(&mut self, input: u64, item: Item) -> Flow {
        let Item { mut text, images, format, .. } = item;
        let mut extras = Vec::new();
        for hook in &self.shared.hooks.prompt {
            let prompt = Prompt { pod: self.shared.context.clone(), text: text.clone() };
            let decision = self.brake.unless_stopped(hook.run(prompt)).await?;
            match decision.unwrap_or_else(|error| OnPrompt::Cancel(format!("it failed: {error:#}")))
            {
                OnPrompt::Accept => {}
                OnPrompt::Rewrite(rewritten) => text = rewritten,
                OnPrompt::Add(more) => extras.extend(more),
                OnPrompt::Cancel(reason) => {
                    let cause = format!("a hook cancelled the prompt: {reason}");
                    self.consume(input, [Entry::Withdrawn { input }]);
                    self.shared.context.alert(&cause);
                    self.end = Halt::new(Reason::Cancelled, cause);
                    return Ok(());
                }
            }
        }
        extras.extend(format.as_ref().map(|format| format.instruction.clone()));
        tracing::trace!(target: "belay::content", prompt = text);
        let content = [Part::Text(text)].into_iter().chain(images.into_iter().map(Part::Image));
        let message = Entry::User { input, content: content.collect() };
        let extras = extras.into_iter().map(|text| Entry::Note { text });
        if self.consume(input, [message].into_iter().chain(extras)) && format.is_some() {
            self.format = format;
        }
        Ok(())
    }

    /// Appends `entries`, which take `input` out of the inbox, unless it was withdrawn meanwhile.
    fn consume(&self, input: u64, entries: impl IntoIterator<Item = Entry>) -> bool {
        self.ledger().write(|pen| {
            let is_there = pen.inbox.get(input).is_some();
            entries.into_iter().filter(|_| is_there).for_each(|entry| _ = pen.append(entry));
            is_there
        })
    }
}
