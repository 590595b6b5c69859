//! Notes that outlive pods: Markdown files in one folder, which people can edit too.

mod folder;
mod index;
mod watch;

use std::fmt::{self, Write};
use std::future::ready;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use belay::hooks::{Call, OnCall};
use belay::{AnyTool, Builder, Claim, Cx, PodContext, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use self::folder::{Folder, check_size, summary};
use self::index::Index;
use crate::files::{Fingerprint, Replacement, Seen};
use crate::lock;
use crate::rights::{Approve, Rights, RightsOf};
use crate::schema::schema;

const NAME: &str = "memory";
const MISSING: &str = "there is none of that name; search lists those that there are";
/// How many notes a prompt lists, and the memo that keeps the list.
const LISTED: usize = 12;
const LISTED_KEY: &str = "memory:listed";

/// The `memory` tool, over the notes in one folder. Clones share one search index.
///
/// ```
/// # fn pod(builder: belay::Builder) -> belay::Builder {
/// belay_tools::Memory::new("notes").install(builder)
/// # }
/// ```
#[derive(Clone)]
pub struct Memory {
    dir: PathBuf,
    rights: Option<RightsOf>,
    index: Arc<Mutex<Index>>,
}

#[derive(Deserialize, JsonSchema)]
struct Request {
    action: Action,
    name: Option<String>,
    #[serde(alias = "query", alias = "content", alias = "new")]
    text: Option<String>,
    old: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Search,
    Read,
    Write,
    Edit,
    Forget,
}

impl Action {
    fn changes_notes(self) -> bool {
        !matches!(self, Self::Search | Self::Read)
    }
}

fn judge(call: &Call, rights: &RightsOf) -> Result<OnCall> {
    if call.name != NAME || !Request::deserialize(&*call.arguments)?.action.changes_notes() {
        return Ok(OnCall::Allow);
    }
    Ok(match rights(&call.pod) {
        Rights { read_only: true, .. } => {
            OnCall::Deny("this pod is read-only, so it may only search and read notes.".into())
        }
        Rights { approve: Approve::Ask, .. } => OnCall::Ask {
            question: format!("Change a note?\n{}", call.arguments),
            rule: Some("change notes".into()),
        },
        _ => OnCall::Allow,
    })
}

impl Memory {
    /// The notes in `dir`, which is made when the first is written.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), rights: None, index: Arc::default() }
    }

    /// Makes changes ask, or be refused, as the pod's rights say, which are looked up anew for
    /// each. Without this, they run unasked.
    #[must_use]
    pub fn rights(self, rights: impl Fn(&PodContext) -> Rights + Send + Sync + 'static) -> Self {
        Self { rights: Some(Arc::new(rights)), ..self }
    }

    /// A few lines on the latest notes. Empty if there are none.
    fn latest(&self) -> String {
        let Ok(Some(folder)) = Folder::open(&self.dir) else { return String::new() };
        let mut notes = folder.list().unwrap_or_default();
        if notes.is_empty() {
            return String::new();
        }
        notes.sort_by(|(a, left), (b, right)| (right.st_mtime, a).cmp(&(left.st_mtime, b)));
        let mut list = String::from("Notes in your memory:");
        for (name, _) in notes.iter().take(LISTED) {
            let _ = write!(list, "\n- {name}: {}", summary(&folder.text(name)));
        }
        if notes.len() > LISTED {
            let _ = write!(list, "\nSearch finds {} more.", notes.len() - LISTED);
        }
        list
    }

    /// Gives the pod the `memory` tool, and lists the latest notes in a new pod's prompt. The pod
    /// keeps that list for life: a prompt that changes costs the provider's cache.
    pub fn install(self, builder: Builder) -> Builder {
        let rights = self.rights.clone();
        let builder = builder.tools(move |pod| {
            let listed = pod.memo(LISTED_KEY).unwrap_or_else(|| self.latest().into());
            pod.add_to_system(listed.as_str().unwrap_or_default());
            pod.set_memo(LISTED_KEY, listed);
            vec![self.tool(pod.clone())]
        });
        let Some(rights) = rights else { return builder };
        builder.before_call(move |call| ready(judge(&call, &rights)))
    }

    fn tool(self, pod: PodContext) -> AnyTool {
        let mut schema = schema(&[
            ("action", "string"),
            ("name?", "string"),
            ("text?", "string"),
            ("old?", "string"),
        ]);
        schema["properties"]["action"]["enum"] =
            ["search", "read", "write", "edit", "forget"].into();
        let description = "Notes that outlive this conversation. `text` is the query, the note \
                           (summary line first), or what replaces `old`.";
        let dir = self.dir.clone();
        // One claim for all notes, so that a search finds what the call before it wrote.
        let claim = move |request: &Request| match request.action.changes_notes() {
            true => Claim::Write(dir.clone()),
            false => Claim::Read(dir.clone()),
        };
        let run = move |request, cx: Cx| self.answer(request, &pod, &cx);
        Tool::blocking(NAME, description, run).claims(claim).schema(schema).into()
    }

    fn answer(&self, request: Request, pod: &PodContext, cx: &Cx) -> Result<String> {
        if request.action == Action::Search {
            return self.search(&request.text.or(request.name).unwrap_or_default(), cx);
        }
        let name = folder::note_name(request.name.as_deref().unwrap_or_default())?;
        let seen = Seen::new(pod, &self.dir.join(folder::file_name(name)));
        match request.action {
            Action::Read => self.read(name, &seen),
            _ => self.change(name, &request, &seen, cx),
        }
        .with_context(|| format!("Note `{name}`"))
    }

    fn search(&self, query: &str, cx: &Cx) -> Result<String> {
        let Some(folder) = Folder::open(&self.dir)? else { return Ok(index::NONE.into()) };
        let mut index = lock(&self.index);
        index.refresh(&folder, cx)?;
        Ok(index.search(query, &folder))
    }

    fn read(&self, name: &str, seen: &Seen) -> Result<String> {
        let folder = Folder::open(&self.dir)?.context(MISSING)?;
        let (_, bytes) = folder.load(name)?.context(MISSING)?;
        let text = folder::decode(&bytes)?;
        seen.record(Fingerprint::of(&bytes));
        Ok(if text.is_empty() { "[The note is empty.]".into() } else { text })
    }

    fn change(&self, name: &str, request: &Request, seen: &Seen, cx: &Cx) -> Result<String> {
        let text = || request.text.as_deref().context("`text` is missing");
        cx.commit()?;
        let folder = Folder::create(&self.dir)?;
        let _lock = folder.lock(cx)?;
        let (original, bytes) = folder.load(name)?.unzip();
        let now = bytes.as_deref().map(Fingerprint::of);
        let is_known = now.is_none() || now == seen.last();

        let content = match (request.action, bytes) {
            (Action::Write, _) if is_known => text()?.as_bytes().to_vec(),
            (Action::Write, _) => bail!("it holds text that you have not read: read it first"),
            (_, None) => bail!(MISSING),
            // Made under the lock on the note as it is now, an edit undoes nobody's work.
            (Action::Edit, Some(bytes)) => {
                let old = request.old.as_deref().unwrap_or_default();
                Replacement { old, new: text()?, all: false }.apply(&bytes, cx)?.bytes
            }
            (_, Some(bytes)) => {
                seen.check(|| Ok(Fingerprint::of(&bytes)))?;
                folder.remove(name)?;
                return Ok(format!("Forgot `{name}`."));
            }
        };
        check_size(&content)?;
        folder::decode(&content).context("it could not be read back")?;
        folder.save(name, &content, original.as_ref())?;
        if is_known {
            seen.record(Fingerprint::of(&content));
        }
        Ok(format!("Saved `{name}`."))
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory").field("dir", &self.dir).finish_non_exhaustive()
    }
}
