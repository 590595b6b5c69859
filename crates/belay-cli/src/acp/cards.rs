//! Tool calls as an editor shows them: a title, a place, a diff and output.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol_schema::v1::{
    Diff, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus as Status, ToolCallUpdate,
    ToolCallUpdateFields as Fields, ToolKind,
};
use belay::hooks::OnCall;
use belay::{Approval, Builder, Excerpt, Outcome};
use parking_lot::Mutex;
use serde_json::Value;

use crate::config::read_text;
use crate::output::{first_line, subject};

/// How much of a running call's output is shown.
const LIVE: usize = 16 << 10;

struct Card {
    change: Option<Diff>,
    printed: Excerpt,
    has_news: bool,
}

/// What each `write` under way replaces, by its call's id: `None` for a new file.
type Replaced = Arc<Mutex<HashMap<String, Option<String>>>>;

/// The calls that have no result yet.
pub struct Cards {
    folder: PathBuf,
    open: BTreeMap<String, Card>,
    replaced: Replaced,
}

/// `text` as a Markdown block that nothing in it can end.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text))
}

fn block(text: &str) -> Option<ToolCallContent> {
    (!text.trim().is_empty()).then(|| fenced(text).into())
}

/// A card for something that is no call, and is neither the user's words nor the model's.
pub fn aside(id: String, title: &str, text: &str) -> ToolCall {
    ToolCall::new(id, title).status(Status::Completed).content(Vec::from_iter(block(text)))
}

/// `None` if it cannot be shown, and `Some(None)` if there is no such file.
fn text_of(path: &Path) -> Option<Option<String>> {
    Some(read_text(path).ok()?.map(|found| found.text))
}

impl Cards {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, open: BTreeMap::new(), replaced: Replaced::default() }
    }

    /// By the time that a `write` is heard of, it may have happened: only a hook is sure to be first.
    pub fn watch_writes(&self, builder: Builder) -> Builder {
        let (folder, replaced) = (self.folder.clone(), self.replaced.clone());
        builder.before_call(move |call| {
            let path = call.arguments["path"].as_str().filter(|_| call.name == "write");
            if let Some(old) = path.and_then(|path| text_of(&folder.join(path))) {
                replaced.lock().insert(call.id, old);
            }
            async { Ok(OnCall::Allow) }
        })
    }

    pub fn begin(&mut self, id: String, name: String, arguments: Value) -> ToolCall {
        let kind = match name.as_str() {
            "bash" => ToolKind::Execute,
            "read" => ToolKind::Read,
            "write" | "edit" => ToolKind::Edit,
            "glob" | "grep" => ToolKind::Search,
            "fetch" => ToolKind::Fetch,
            _ => ToolKind::Other,
        };
        let text = |key: &str| arguments[key].as_str();
        let path = text("path").filter(|_| matches!(kind, ToolKind::Read | ToolKind::Edit));
        let path = path.map(|path| self.folder.join(path));
        let change = match (name.as_str(), &path) {
            ("edit", Some(path)) => text("new")
                .map(|new| Diff::new(path, new).old_text(text("old").unwrap_or_default())),
            ("write", Some(path)) => text("content").map(|new| Diff::new(path, new)),
            _ => None,
        };
        let line = arguments["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
        let title = match text("command").filter(|_| kind == ToolKind::Execute) {
            Some(command) => command.into(),
            None => format!("{name} {}", first_line(&subject(&arguments), 160)),
        };
        self.open.insert(id.clone(), Card { change, printed: Excerpt::new(LIVE), has_news: false });
        ToolCall::new(id, title)
            .name(name)
            .kind(kind)
            .status(Status::InProgress)
            .locations(Vec::from_iter(path.map(|path| ToolCallLocation::new(path).line(line))))
            .raw_input(arguments)
    }

    pub fn is_open(&self, id: &str) -> bool {
        self.open.contains_key(id)
    }

    /// The card `id` with the question on it, and the change that is asked about.
    pub fn question(&self, id: &str, asked: &Approval) -> ToolCallUpdate {
        let change = self.open.get(id).and_then(|card| card.change.clone());
        let change = change.and_then(|change| match change.old_text {
            Some(_) => Some(change),
            None => text_of(&change.path).map(|old| change.old_text(old)),
        });
        let content = block(&asked.question).into_iter().chain(change.map(Into::into));
        update(id, Fields::new().status(Status::Pending).content(Vec::from_iter(content)))
    }

    pub fn print(&mut self, id: &str, text: &str) {
        if let Some(card) = self.open.get_mut(id) {
            card.printed.push(text.as_bytes());
            card.has_news = true;
        }
    }

    /// The output of each call that has printed since this was last asked.
    pub fn news(&mut self) -> Vec<ToolCallUpdate> {
        let news = |(id, card): (&String, &mut Card)| {
            if !std::mem::take(&mut card.has_news) {
                return None;
            }
            let content = block(&card.printed.to_string())?;
            Some(update(id, Fields::new().content(vec![content])))
        };
        self.open.iter_mut().filter_map(news).collect()
    }

    /// Marks every open call as waiting, or as going on.
    pub fn mark_all(&self, status: Status) -> Vec<ToolCallUpdate> {
        self.open.keys().map(|id| mark(id, status)).collect()
    }

    pub fn end(&mut self, id: &str, outcome: Outcome, output: &str) -> Option<ToolCallUpdate> {
        let replaced = self.replaced.lock().remove(id);
        let change = self.open.remove(id)?.change.filter(|_| outcome == Outcome::Ok);
        // No old text would say that the file is new, so a past `write` is shown only if it was.
        let change = change.and_then(|change| match replaced {
            Some(old) => Some(change.old_text(old)),
            None => (change.old_text.is_some() || output.starts_with("Created")).then_some(change),
        });
        let content = change.map(Into::into).into_iter().chain(block(output));
        let status = if outcome == Outcome::Ok { Status::Completed } else { Status::Failed };
        Some(update(id, Fields::new().status(status).content(Vec::from_iter(content))))
    }
}

pub fn mark(id: &str, status: Status) -> ToolCallUpdate {
    update(id, Fields::new().status(status))
}

fn update(id: &str, fields: Fields) -> ToolCallUpdate {
    ToolCallUpdate::new(id.to_owned(), fields)
}
