//! The reply so far.

use std::time::Duration;
use std::{fmt, iter, mem};

use serde::Serialize;

use crate::json::count_values;
use crate::{Block, Error, ErrorKind, Native, ToolCall, Usage};

/// The most that one reply may hold. A longer one is an error.
pub const MAX_REPLY_BYTES: usize = 64 << 20;

/// What a request reports while it runs.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// The next piece of the answer. Never empty.
    Text(&'a str),
    /// The next piece of reasoning. Never empty.
    Reasoning(&'a str),
    /// An attempt failed, which voids its pieces. Reported before the wait.
    Retry {
        /// The attempt that failed, from 1.
        attempt: u32,
        /// The wait before the next.
        delay: Duration,
        /// Why it failed.
        cause: &'a Error,
        /// What it had reported using.
        usage: Usage,
    },
}

/// A reply in the making. The caller owns it, so a cancelled request loses nothing.
///
/// Text enters only through [`Draft::text`] and [`Draft::reasoning`], which report it and append
/// it, and never leaves. So the reported pieces, joined, always equal the blocks' text, joined.
pub struct Draft<'a> {
    watch: Box<dyn FnMut(Progress<'_>) + Send + 'a>,
    blocks: Vec<Block>,
    /// Whether the last block may still grow.
    open: bool,
    bytes: usize,
    /// How many of them the provider holds, and has not added.
    reserved: usize,
    usage: Usage,
}

impl<'a> Draft<'a> {
    /// An empty reply, whose progress goes to `watch`. That runs on the request's task, and must
    /// not block.
    pub fn new(watch: impl FnMut(Progress<'_>) + Send + 'a) -> Self {
        let watch = Box::new(watch);
        Self {
            watch,
            blocks: Vec::new(),
            open: false,
            bytes: 0,
            reserved: 0,
            usage: Usage::default(),
        }
    }

    /// What the latest attempt has reported using.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The reply, after the request succeeded.
    pub fn finish(self) -> Vec<Block> {
        self.blocks
    }

    /// What can be kept after the request was dropped or failed: text and reasoning, no calls.
    ///
    /// Reasoning keeps its signature if it is whole and nothing before it had to go.
    pub fn interrupted(self) -> Vec<Block> {
        let mut intact = true;
        let keep = |mut block| match &mut block {
            Block::Text { text, native } | Block::Reasoning { text, native } => {
                native.take_if(|_| !intact);
                (!text.is_empty() || native.is_some()).then_some(block)
            }
            Block::Call(_) | Block::Opaque(_) => {
                intact = false;
                None
            }
        };
        self.blocks.into_iter().filter_map(keep).collect()
    }

    /// The size of the reply, which grows whenever the model makes progress.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn calls_mut(&mut self) -> impl Iterator<Item = &mut ToolCall> {
        self.blocks.iter_mut().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }

    /// Reports a retry, and starts over.
    pub(crate) fn retry(&mut self, attempt: u32, delay: Duration, cause: &Error) {
        let usage = mem::take(&mut self.usage);
        (self.blocks, self.open, self.bytes, self.reserved) = (Vec::new(), false, 0, 0);
        (self.watch)(Progress::Retry { attempt, delay, cause, usage });
    }
}

/// For a [`Provider`](crate::Provider). Each method that can fail does so past [`MAX_REPLY_BYTES`].
impl Draft<'_> {
    /// Adds to the open text block, or opens one.
    pub fn text(&mut self, piece: &str) -> Result<(), Error> {
        if piece.is_empty() {
            return Ok(());
        }
        self.count(piece.len())?;
        match self.open_block() {
            Some(Block::Text { text, .. }) => text.push_str(piece),
            _ => self.push(Block::text(piece), true)?,
        }
        (self.watch)(Progress::Text(piece));
        Ok(())
    }

    /// Adds to the open reasoning block, or opens one.
    pub fn reasoning(&mut self, piece: &str) -> Result<(), Error> {
        if piece.is_empty() {
            return Ok(());
        }
        self.count(piece.len())?;
        match self.open_block() {
            Some(Block::Reasoning { text, .. }) => text.push_str(piece),
            _ => self.push(Block::Reasoning { text: piece.to_owned(), native: None }, true)?,
        }
        (self.watch)(Progress::Reasoning(piece));
        Ok(())
    }

    /// Closes the open block, so that the next piece starts another.
    pub fn end_block(&mut self) {
        self.open = false;
    }

    /// Closes the open text block, or an empty one, with what the provider wants back.
    pub fn sign_text(&mut self, signature: Native) -> Result<(), Error> {
        self.count(memory_of(&signature))?;
        match self.open_block() {
            Some(Block::Text { native, .. }) => *native = Some(signature),
            _ => self.push(Block::Text { text: String::new(), native: Some(signature) }, false)?,
        }
        self.end_block();
        Ok(())
    }

    /// Closes the open reasoning block, or an empty one, with what makes it fit to send back.
    pub fn sign_reasoning(&mut self, signature: Native) -> Result<(), Error> {
        self.count(memory_of(&signature))?;
        match self.open_block() {
            Some(Block::Reasoning { native, .. }) => *native = Some(signature),
            _ => {
                self.push(Block::Reasoning { text: String::new(), native: Some(signature) }, false)?
            }
        }
        self.end_block();
        Ok(())
    }

    /// Adds a call. One with an empty id is given one.
    pub fn call(&mut self, mut call: ToolCall) -> Result<(), Error> {
        if call.id.is_empty() {
            call.id =
                "call_".chars().chain(iter::repeat_with(fastrand::alphanumeric).take(16)).collect();
        }
        // Arguments that came in pieces are counted already.
        let size = memory_of(&call);
        let counted = size.min(self.reserved);
        self.reserved -= counted;
        self.count(size - counted)?;
        self.push(Block::Call(call), false)
    }

    /// Adds something that only the provider understands.
    pub fn opaque(&mut self, item: Native) -> Result<(), Error> {
        self.count(memory_of(&item))?;
        self.push(Block::Opaque(item), false)
    }

    /// The usage, to be updated as the provider reports it.
    pub fn usage_mut(&mut self) -> &mut Usage {
        &mut self.usage
    }

    /// Counts bytes that the provider holds for this reply, such as unfinished arguments.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), Error> {
        self.reserved = self.reserved.saturating_add(bytes);
        self.count(bytes)
    }

    fn count(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_REPLY_BYTES {
            let message = format!("the model's reply grew past {} MiB", MAX_REPLY_BYTES >> 20);
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(())
    }

    fn open_block(&mut self) -> Option<&mut Block> {
        self.blocks.last_mut().filter(|_| self.open)
    }

    fn push(&mut self, block: Block, open: bool) -> Result<(), Error> {
        self.count(size_of::<Block>())?;
        self.blocks.push(block);
        self.open = open;
        Ok(())
    }
}

impl Default for Draft<'_> {
    /// An empty reply that nobody watches.
    fn default() -> Self {
        Self::new(|_| {})
    }
}

impl fmt::Debug for Draft<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut draft = f.debug_struct("Draft");
        draft.field("blocks", &self.blocks).field("usage", &self.usage).finish_non_exhaustive()
    }
}

fn memory_of(value: &impl Serialize) -> usize {
    let json = serde_json::to_string(value).unwrap_or_default();
    json.len() + count_values(&json) * size_of::<serde_json::Value>()
}
