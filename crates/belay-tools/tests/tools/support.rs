//! A pod in a scratch folder, whose model makes the calls that a test gives it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use belay::model::scripted::{Script, Step};
use belay::model::{Conversation, Message, Part};
use belay::{Builder, EventKind, Events, Outcome, Pod, PodHandle, journal};
use belay_tools::{Coding, Rights};
use libtest_mimic::Trial;
use serde_json::Value;
use tempfile::TempDir;

/// Only a hang lasts this long.
const PATIENCE: Duration = Duration::from_secs(180);

pub const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

/// Trials for async functions, each on a runtime of its own.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        vec![$($crate::support::trial(concat!(module_path!(), "::", stringify!($test)), $test)),*]
    };
}

pub fn trial<F: Future<Output = ()>>(
    name: &str,
    test: impl FnOnce() -> F + Send + 'static,
) -> Trial {
    Trial::test(name.trim_start_matches("tools::"), move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(runtime.block_on(async { tokio::time::timeout(PATIENCE, test()).await })?)
    })
}

type Equip = Box<dyn Fn(Builder, &Path) -> Builder>;

pub struct Rig {
    pub pod: PodHandle,
    pub events: Events,
    /// The real path of its working folder.
    pub folder: PathBuf,
    /// Those that [`Rig::until`] has passed.
    pub alerts: Vec<String>,
    script: Script,
    next: Arc<Mutex<Option<Step>>>,
    journal: journal::Memory,
    equip: Equip,
    _scratch: TempDir,
}

impl Rig {
    /// A coding pod with the default rights.
    pub async fn new() -> Self {
        Self::with(|pod, folder| {
            let rights = Rights::new(folder);
            Coding::new(move |_| rights.clone()).install(pod)
        })
        .await
    }

    pub async fn with(equip: impl Fn(Builder, &Path) -> Builder + 'static) -> Self {
        let (scratch, journal) = (tempfile::tempdir().unwrap(), journal::Memory::default());
        let folder = scratch.path().canonicalize().unwrap().join("work");
        fs::create_dir(&folder).unwrap();
        let next = Arc::<Mutex<Option<Step>>>::default();
        let given = next.clone();
        let script =
            Script::from_fn(move |_| given.lock().unwrap().take().unwrap_or(Step::text("ok")));
        let pod = Pod::builder("p", script.model()).journal(journal.clone());
        let pod = equip(pod, &folder).spawn().await.unwrap();
        let (events, alerts, equip) = (pod.events(), Vec::new(), Box::new(equip));
        Self { pod, events, folder, alerts, script, next, journal, equip, _scratch: scratch }
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        let pod = Pod::builder("p", self.script.model()).journal(self.journal.clone());
        self.pod = (self.equip)(pod, &self.folder).spawn().await.unwrap();
        self.events = self.pod.events();
    }

    pub async fn stop(&self) {
        self.pod.shutdown().await.unwrap();
        self.pod.stopped().await.unwrap();
    }

    /// Starts a turn in which the model replies with `step`, and after that with "ok".
    pub async fn begin(&self, step: Step) {
        *self.next.lock().unwrap() = Some(step);
        self.pod.run("go").await.unwrap();
    }

    /// Reads events up to the first that `pick` takes.
    pub async fn until<T>(&mut self, mut pick: impl FnMut(EventKind) -> Option<T>) -> T {
        loop {
            let event = self.events.next().await.unwrap().unwrap().kind;
            if let EventKind::Alert { text } = &event {
                self.alerts.push(text.clone());
            }
            if let Some(picked) = pick(event) {
                return picked;
            }
        }
    }

    /// The next question's id.
    pub async fn question(&mut self) -> String {
        self.until(|event| match event {
            EventKind::Approval(question) => Some(question.id),
            EventKind::TurnEnd { .. } => panic!("nothing was asked"),
            _ => None,
        })
        .await
    }

    /// The results that come before the turn ends. No question may.
    pub async fn results(&mut self) -> Vec<(Outcome, String)> {
        let mut results = Vec::new();
        self.until(|event| match event {
            EventKind::ToolResult { outcome, output, .. } => {
                results.push((outcome, output));
                None
            }
            EventKind::Approval(question) => panic!("it asks: {question:?}"),
            event => matches!(event, EventKind::TurnEnd { .. }).then_some(()),
        })
        .await;
        results
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> (Outcome, String) {
        self.begin(Step::call(tool, arguments)).await;
        self.results().await.pop().expect("the call has no result")
    }

    /// The output of a call that must end in `expected`.
    pub async fn ends(&mut self, expected: Outcome, tool: &str, arguments: Value) -> String {
        let (outcome, output) = self.call(tool, arguments.clone()).await;
        assert_eq!(outcome, expected, "{tool} {arguments} gave: {output}");
        output
    }

    pub async fn ok(&mut self, tool: &str, arguments: Value) -> String {
        self.ends(Outcome::Ok, tool, arguments).await
    }

    pub async fn error(&mut self, tool: &str, arguments: Value) -> String {
        self.ends(Outcome::Error, tool, arguments).await
    }

    /// The request of one more turn.
    pub async fn request(&mut self) -> Conversation {
        self.begin(Step::text("ok")).await;
        self.results().await;
        self.script.requests().pop().unwrap()
    }

    /// How many images the model has been given in results.
    pub async fn images(&mut self) -> usize {
        let count = |message: &Message| match message {
            Message::Results(results) => {
                let parts = results.iter().flat_map(|result| &result.content);
                parts.filter(|part| matches!(part, Part::Image(_))).count()
            }
            _ => 0,
        };
        self.request().await.messages().iter().map(count).sum()
    }

    /// Writes a file, with its folders, behind the pod's back.
    pub fn put(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn get(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.folder.join(path)).unwrap()
    }

    pub fn pipe(&self, path: &str) {
        let made = std::process::Command::new("mkfifo").arg(self.folder.join(path)).status();
        assert!(made.unwrap().success());
    }
}

pub fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes_of).collect()
}

/// `text` in each of the ways that people save it. It must fit in Windows-1252.
pub fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let forms = |text: String| {
        [
            format!("\u{feff}{text}").into_bytes(),
            utf16(&text, u16::to_le_bytes),
            utf16(&text, u16::to_be_bytes),
            encoding_rs::WINDOWS_1252.encode(&text).0.into(),
            text.into_bytes(),
        ]
    };
    ["\n", "\r\n", "\r"].into_iter().flat_map(|end| forms(text.replace('\n', end))).collect()
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{:?} lacks {part:?}", text.as_ref());
}
