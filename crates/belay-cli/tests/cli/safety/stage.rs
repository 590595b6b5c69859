//! A pod with default settings, run as one user or another, on a kernel that offers more or less.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};

use crate::support::{Mock, Ran, Reply, Rig, Running};

const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    /// All that this machine has.
    Whole,
    /// As in most containers.
    NoNamespaces,
    NoLandlock,
}

pub struct Stage {
    rig: Rig,
    script: Arc<Mutex<VecDeque<Reply>>>,
    /// Who belay runs as, if not the tests' own user.
    user: Option<u32>,
    kernel: Kernel,
    pub env: Vec<(OsString, OsString)>,
}

/// A call's result.
#[derive(Debug)]
pub struct Told {
    pub outcome: String,
    pub output: String,
}

impl Told {
    pub fn from(event: &Value) -> Self {
        let text = |key: &str| event[key].as_str().unwrap().to_owned();
        Self { outcome: text("outcome"), output: text("output") }
    }

    #[track_caller]
    pub fn is(&self, outcome: &str, words: &str) -> &Self {
        assert!(
            self.outcome == outcome && self.output.contains(words),
            "no {outcome} {words:?}: {self:#?}"
        );
        self
    }
}

pub fn has(program: &str) -> bool {
    let found =
        Command::new(program).arg("--version").output().is_ok_and(|ran| ran.status.success());
    if !found {
        eprintln!("skipped: there is no {program}");
    }
    found
}

/// Whether this machine lets belay have what `kernel` stands for. The system's own tools say so,
/// and not belay, which could otherwise excuse itself from its tests.
fn offers(kernel: Kernel) -> bool {
    static HAS: OnceLock<(bool, bool)> = OnceLock::new();
    let &(landlock, namespaces) = HAS.get_or_init(|| {
        use landlock::{CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let unshared = Command::new("unshare").args(["-Urmn", "true"]).output();
        (strict.scope(Scope::Signal).is_ok(), unshared.is_ok_and(|ran| ran.status.success()))
    });
    let offered =
        kernel == Kernel::NoLandlock || landlock && (namespaces || kernel != Kernel::Whole);
    if !offered {
        eprintln!("skipped: this machine lacks namespaces, or the Landlock of Linux 6.12");
    }
    offered
}

impl Stage {
    /// As the tests' own user, if this machine can.
    pub fn on(kernel: Kernel) -> Option<Self> {
        offers(kernel).then(|| Self::new(kernel, None))
    }

    /// For what needs no sandbox.
    pub fn plain() -> Self {
        Self::new(Kernel::Whole, None)
    }

    /// One as the tests' own user, and if that is root, one as an ordinary user.
    pub fn for_each_user(kernel: Kernel) -> Vec<Self> {
        let other = rustix::process::geteuid().is_root().then_some(Some(NOBODY));
        let users = [None].into_iter().chain(other).filter(|_| offers(kernel));
        users.map(|user| Self::new(kernel, user)).collect()
    }

    /// Both of those, with and without namespaces.
    pub fn for_each_sandbox() -> impl Iterator<Item = Self> {
        [Kernel::Whole, Kernel::NoNamespaces].into_iter().flat_map(Self::for_each_user)
    }

    fn new(kernel: Kernel, user: Option<u32>) -> Self {
        let script = Arc::<Mutex<VecDeque<Reply>>>::default();
        let next = script.clone();
        let model =
            Mock::from_fn(move |_| next.lock().unwrap().pop_front().unwrap_or(Reply::text("done")));
        let mut stage = Self { rig: Rig::with(model), script, user, kernel, env: Vec::new() };
        // So that the temp folder of a host that is killed goes with the stage.
        std::fs::create_dir(stage.outside("tmp")).unwrap();
        stage.env.push(("TMPDIR".into(), stage.outside("tmp").into()));
        stage.write("../.gitconfig", "[user]\nname = Pod\nemail = pod@example.com\n");
        stage
    }

    pub fn has_namespaces(&self) -> bool {
        self.kernel == Kernel::Whole
    }

    /// A path in the scratch `HOME`, beside the working folder.
    pub fn outside(&self, path: &str) -> PathBuf {
        self.work.with_file_name(path)
    }

    /// Compiles `probe.c` into the working folder.
    pub fn with_probe(self) -> Self {
        self.write("probe.c", include_str!("probe.c"));
        self.sh("cc probe.c -o probe");
        self
    }

    fn as_user(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let usual = self.rig.command(&[]);
        command.env_clear().envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env_remove("BELAY_APPROVE").envs(self.env.iter().cloned());
        command.current_dir(&self.work).stdin(Stdio::null());
        if let Some(user) = self.user {
            let owner = format!("{user}:{user}");
            Command::new("chown").args(["-hRf", &owner]).arg(self.root()).status().unwrap();
            command.uid(user).gid(user);
        }
        command
    }

    /// Runs a script of the test's own, with no sandbox.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Running::start(self.as_user("/bin/sh".as_ref()).args(["-ec", script]))
            .wait()
            .exits(0)
            .stdout
    }

    pub fn will_say(&self, replies: impl IntoIterator<Item = Reply>) {
        *self.script.lock().unwrap() = replies.into_iter().collect();
    }

    /// `belay ARGS`, with no approval mode set.
    pub fn start(&self, args: &[&str]) -> Running {
        // By a descriptor, since another user may not be able to reach the build folder.
        let binary = std::fs::File::open(env!("CARGO_BIN_EXE_belay")).unwrap();
        let by_descriptor = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&binary));
        let mut command = self.as_user(by_descriptor.as_ref());
        command.args(args);
        let (call, error) = match self.kernel {
            Kernel::Whole => return Running::start(&mut command),
            Kernel::NoNamespaces => (libc::SYS_unshare, libc::EPERM),
            Kernel::NoLandlock => (libc::SYS_landlock_create_ruleset, libc::ENOSYS),
        };
        let (refused, arch) = (BTreeMap::from([(call, Vec::new())]), std::env::consts::ARCH);
        let refuse = SeccompAction::Errno(error as u32);
        let filter =
            SeccompFilter::new(refused, SeccompAction::Allow, refuse, arch.try_into().unwrap());
        let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
        // The filter binds one thread, and what that starts.
        let start = || seccompiler::apply_filter(&filter).map(|()| Running::start(&mut command));
        std::thread::scope(|scope| scope.spawn(start).join().unwrap().unwrap())
    }

    /// Starts the detached pod `p`, gives it work, and follows its events.
    pub fn follow(&self, flags: &[&str], replies: impl IntoIterator<Item = Reply>) -> Running {
        self.will_say(replies);
        self.start(&[&["start", "p"], flags].concat()).wait().exits(0);
        self.start(&["send", "p", "go"]).wait().exits(0);
        self.start(&["log", "p", "--json", "--follow"])
    }

    pub fn run(&self, flags: &[&str], replies: impl IntoIterator<Item = Reply>) -> Ran {
        self.will_say(replies);
        self.start(&[&["run", "--json", "go"], flags].concat()).wait()
    }

    /// The results of a run that must finish.
    #[track_caller]
    pub fn results<const N: usize>(&self, flags: &[&str], replies: [Reply; N]) -> [Told; N] {
        let results = self.run(flags, replies).exits(0).events("tool_result");
        Vec::from_iter(results.iter().map(Told::from)).try_into().unwrap()
    }

    #[track_caller]
    pub fn bash<const N: usize>(&self, flags: &[&str], commands: [&str; N]) -> [Told; N] {
        self.results(flags, commands.map(Reply::bash))
    }

    /// Each command fails by default, and then, as a control, succeeds with no sandbox.
    #[track_caller]
    pub fn only_unconfined<const N: usize>(&self, commands: [&str; N], meanwhile: impl FnOnce()) {
        self.expect("--approve=auto", commands, "error");
        meanwhile();
        self.expect("--approve=all", commands, "ok");
    }

    #[track_caller]
    pub fn expect<const N: usize>(&self, flag: &str, commands: [&str; N], outcome: &str) {
        for (told, command) in self.bash(&[flag], commands).iter().zip(commands) {
            let (user, kernel) = (self.user, self.kernel);
            assert_eq!(
                told.outcome, outcome,
                "{command}, {flag}, {user:?}, {kernel:?}: {}",
                told.output
            );
            assert!(!told.output.contains("cannot enter"), "{}", told.output);
        }
    }
}

impl Deref for Stage {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Running {
    pub fn told(&mut self) -> Told {
        Told::from(&self.until("tool_result"))
    }

    /// The next question's id. It must have these words.
    #[track_caller]
    pub fn asks(&mut self, words: &str) -> String {
        let asked = self.until("approval");
        assert!(asked["question"].as_str().unwrap().contains(words), "no {words:?} in {asked}");
        asked["id"].as_str().unwrap().into()
    }
}

/// A command that asks for more than the sandbox gives.
pub fn asking(sandbox: &str, command: &str) -> Reply {
    Reply::call("bash", json!({"command": command, "sandbox": sandbox, "reason": "It has to."}))
}
