//! The command line.

use clap::{Parser, Subcommand};

use crate::config::{Options, Span};

const EXAMPLES: &str = "\
Examples:
  belay                                    talk to a new pod in this folder
  belay run \"Make the tests pass\"          work here until it is done
  belay start night --max-cost 20          start a pod in the background
  belay send night \"Port the parser\"       give it work
  belay notify night \"CI failed\" --key 41  wake it from a script
  belay log night --follow                 watch it

Exit status: 0 done, 1 failed, 2 wrong usage or config, 3 a limit was reached,
4 paused or cancelled by someone else, 128 + n after signal n.";

const RUN_EXAMPLES: &str = "\
Examples:
  belay run \"Make the tests pass\"
  belay run --pod parser \"Now the error messages\"   go on with an earlier pod
  git diff | belay run --read-only -                a prompt from stdin
  belay run --json --max-cost 2 --deadline 10m \"Mend the lint\"";

const START_EXAMPLES: &str = "\
Examples:
  belay start night --max-cost 20 --deadline 8h
  belay start docs -C site --model ollama/qwen3";

const SEND_EXAMPLES: &str = "\
Examples:
  belay send night \"Port the parser\"               after its current turn
  belay send night --steer \"Keep the old names\"    into its current turn
  belay send night --wait \"What is left?\"          and print the answer";

const NOTIFY_EXAMPLES: &str = "\
Examples:
  belay notify night \"CI failed on main\" --key build-41
  tail -n 50 build.log | belay notify night -";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(belay completions bash)    in ~/.bashrc
  source <(belay completions zsh)     in ~/.zshrc, after compinit
  belay completions fish | source     in ~/.config/fish/config.fish";

/// Runs long-lived coding agents, called pods, that always stop and lose nothing.
#[derive(Parser)]
#[command(name = "belay", version, after_help = EXAMPLES, max_term_width = 100)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Open the terminal UI on the last pod that worked in this folder, not on a new one
    #[arg(long = "continue", short)]
    pub continues: bool,
    #[command(flatten)]
    pub flags: Options,
}

#[derive(Subcommand)]
pub enum Command {
    /// Open the terminal UI on a pod, starting it if it is stopped
    Attach {
        name: String,
        #[command(flatten)]
        flags: Options,
    },
    /// Watch and steer all pods
    Top,
    /// Work in the foreground until done. The answer goes to stdout, progress to stderr
    #[command(after_help = RUN_EXAMPLES)]
    Run(Run),
    /// Start or reopen a pod in the background
    #[command(after_help = START_EXAMPLES)]
    Start {
        name: String,
        #[command(flatten)]
        flags: Options,
    },
    /// Give a pod work, starting it if it is stopped
    #[command(after_help = SEND_EXAMPLES)]
    Send(Send),
    /// Give a pod data to look at. It wakes an idle pod, and a stopped one keeps it
    #[command(after_help = NOTIFY_EXAMPLES)]
    Notify {
        name: String,
        /// The data, or - for stdin
        text: String,
        /// A repeated key counts once
        #[arg(long)]
        key: Option<String>,
    },
    /// Interrupt a pod, and keep it from waking
    Pause {
        name: String,
        /// Let running calls finish first
        #[arg(long)]
        gentle: bool,
    },
    /// Continue a paused pod, starting it if it is stopped
    Resume {
        name: String,
        #[command(flatten)]
        flags: Options,
    },
    /// Give up a pod's turn. A second cancel kills what has not stopped
    Cancel {
        name: String,
        /// Interrupt this call alone; the turn goes on
        #[arg(long, value_name = "ID")]
        call: Option<String>,
        /// Only if this turn is the current one
        #[arg(long, value_name = "N")]
        turn: Option<u64>,
    },
    /// End a pod's turn, jobs and process. Its journal stays
    Stop { name: String },
    /// Wait until a pod has nothing more to do
    Wait {
        name: String,
        /// Give up after this long, with exit status 3
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<Span>,
    },
    /// Change a pod's settings, from its next request on
    Set {
        name: String,
        #[command(flatten)]
        flags: Options,
    },
    /// Allow the call that waits on a question
    Approve {
        name: String,
        id: String,
        /// Allow all that the question's rule covers, from now on
        #[arg(long)]
        always: bool,
    },
    /// Refuse the call that waits on a question
    Deny {
        name: String,
        id: String,
        /// What the model is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// List pods
    Ls {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a pod's state, spend, inbox, questions and jobs
    #[command(alias = "inbox")]
    Status {
        name: String,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print a pod's transcript
    Log {
        name: String,
        /// Print one JSON event a line
        #[arg(long)]
        json: bool,
        /// Go on printing until the pod stops
        #[arg(long, short)]
        follow: bool,
    },
    /// Take an item out of a pod's inbox
    Withdraw {
        name: String,
        /// As `belay status` lists it
        id: u64,
    },
    /// List a pod's background jobs, or print what one printed
    Jobs {
        name: String,
        id: Option<u64>,
        /// Stop the job
        #[arg(long, requires = "id")]
        stop: bool,
    },
    /// Have a pod summarise its history
    Compact { name: String },
    /// Make a new pod from an earlier point of another
    Fork {
        name: String,
        new: String,
        /// The last turn to keep [default: the last that ended]
        #[arg(long, value_name = "TURN")]
        at: Option<u64>,
    },
    /// Delete pods with their children, and give the disk space back
    Rm {
        #[arg(value_name = "NAME", required_unless_present = "older_than")]
        names: Vec<String>,
        /// Every stopped pod that has done nothing for this long, such as 30d
        #[arg(long, value_name = "DURATION", conflicts_with_all = ["names", "force"])]
        older_than: Option<Span>,
        /// Stop them first if they are up
        #[arg(long, short)]
        force: bool,
    },
    /// Let this project's endpoints and programs count, until they change
    Trust {
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
    },
    /// Serve an editor: the Agent Client Protocol on stdin and stdout
    Acp {
        #[command(flatten)]
        flags: Options,
    },
    /// Host the pods of the cluster that BELAY_CLUSTER names
    #[command(hide = !cfg!(feature = "cluster"))]
    Worker(Worker),
    /// Print the folder of this project's notes, which are Markdown files that you may edit
    Memory,
    /// Print a script that completes belay's commands and flags
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions { shell: clap_complete::Shell },
    /// Check the model, its key and the storage, and say what the sandbox enforces here
    Doctor {
        /// Send the model no request
        #[arg(long)]
        offline: bool,
        #[command(flatten)]
        flags: Options,
    },
    /// Watch a pod pause, resume and cancel. Its model is scripted, so it needs no key
    Demo,
    /// Host a pod for `start`
    #[command(hide = true)]
    Host,
}

#[derive(clap::Args)]
pub struct Run {
    /// What to do, or - to read it from stdin
    pub prompt: String,
    /// Name the pod, or continue the one of this name
    #[arg(long, value_name = "NAME")]
    pub pod: Option<String>,
    /// Print one JSON event a line
    #[arg(long)]
    pub json: bool,
    /// An image to go with the prompt: PNG, JPEG, GIF or WebP
    #[arg(long, value_name = "FILE")]
    pub image: Vec<std::path::PathBuf>,
    #[command(flatten)]
    pub flags: Options,
}

#[derive(clap::Args)]
pub struct Send {
    pub name: String,
    /// What to do, or - to read it from stdin
    pub text: String,
    /// Join the running turn, in place of waiting for it
    #[arg(long, conflicts_with = "interrupt")]
    pub steer: bool,
    /// Give up the running turn
    #[arg(long)]
    pub interrupt: bool,
    /// Wait for the turn that takes it, and print the answer
    #[arg(long)]
    pub wait: bool,
    /// A repeated key counts once
    #[arg(long)]
    pub key: Option<String>,
    /// An image to go with the text: PNG, JPEG, GIF or WebP
    #[arg(long, value_name = "FILE")]
    pub image: Vec<std::path::PathBuf>,
    #[command(flatten)]
    pub flags: Options,
}

fn seconds(text: &str) -> Result<Span, String> {
    let plain = text.parse().ok().and_then(|n| std::time::Duration::try_from_secs_f64(n).ok());
    plain.map(Span).map_or_else(|| text.parse(), Ok)
}

#[derive(clap::Args)]
pub struct Worker {
    /// How many pods it hosts at once, not counting children [default: 256]
    #[arg(long, value_name = "N")]
    pub max_pods: Option<usize>,
    /// How long a worker may be silent before its pods move [default: 3s]
    #[arg(long, value_name = "DURATION")]
    pub fail_over: Option<Span>,
}
