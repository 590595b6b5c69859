//! The `/` commands.

use belay::{Method, State};
use clap::{Args, FromArgMatches};

use super::{Exit, Pick, Session};
use crate::config::Options;
use crate::failure::{Failure, Result};
use crate::output::{age, context, cost, count, first_line, tokens};
use crate::tui::menu::Choice;
use crate::tui::render::Line;
use crate::tui::render::style::{ACCENT, DIM, PLAIN};

pub struct Command {
    pub name: &'static str,
    takes: &'static str,
    pub does: &'static str,
}

impl Command {
    pub fn usage(&self) -> String {
        format!("/{} {}", self.name, self.takes).trim_end().into()
    }
}

const fn command(name: &'static str, takes: &'static str, does: &'static str) -> Command {
    Command { name, takes, does }
}

pub const COMMANDS: &[Command] = &[
    command("help", "", "keys and commands"),
    command("model", "[MODEL]", "change the model"),
    command("set", "FLAGS", "change settings, as `belay set` does"),
    command("cost", "", "what the pod and its children have used"),
    command("compact", "", "summarise the history"),
    command("fork", "[NAME]", "go on in a copy of this pod"),
    command("new", "", "start another pod here"),
    command("pods", "", "go to another pod"),
    command("jobs", "", "list background jobs, or stop one"),
    command("pause", "", "pause once running calls finish"),
    command("resume", "", "continue a paused turn"),
    command("quit", "", "leave"),
    command("detach", "", "leave, and let the pod go on"),
    command("stop", "", "leave, and stop the pod"),
];

const KEYS: &[(&str, &str)] = &[
    ("enter", "send; during a turn, steer it"),
    ("tab", "complete; during a turn, queue"),
    ("alt-enter", "new line (also shift-enter, ctrl-j)"),
    ("@", "attach a file"),
    ("↑", "take back what is pending; history"),
    ("ctrl-r", "search the history"),
    ("ctrl-g", "write in $EDITOR"),
    ("esc", "cancel the turn; again, kill"),
    ("ctrl-s", "pause, or resume"),
    ("ctrl-x", "cancel one call"),
    ("ctrl-o", "the whole transcript, unfolded"),
    ("ctrl-d", "leave"),
];

impl Session<'_> {
    pub(super) async fn command(&mut self, name: &str, rest: &str) -> Result {
        match (name, rest) {
            ("help", _) => self.help(),
            ("model", "") => self.choose_model().await?,
            ("model", model) => self.configure(["--model", model]).await?,
            ("set", "") => {
                return Err(Failure::usage("say what to set, such as /set --approve ask"));
            }
            ("set", flags) => self.configure(flags.split_whitespace()).await?,
            ("cost", _) => self.cost(),
            ("compact", "") => self.order(Method::Compact {}, None).await?,
            ("fork", new) => {
                let new = if new.is_empty() {
                    self.store.new_name(&self.folder).await?
                } else {
                    new.into()
                };
                self.store.fork(&self.name, &new, None).await?;
                self.exit = Some(Exit::Switch(new));
            }
            ("new", "") => self.exit = Some(Exit::New(self.folder.clone())),
            ("pods", "") => self.choose_pod().await?,
            ("jobs", "") => self.choose_job(),
            ("pause", "") => self.order(Method::Pause { gentle: true }, None).await?,
            ("resume", "") => self.order(Method::Resume {}, None).await?,
            ("quit" | "exit", "") => self.leave(),
            ("detach", "") => self.exit = Some(Exit::Leave),
            ("stop", "") => self.pick(Pick::Stop).await?,
            _ if COMMANDS.iter().any(|known| known.name == name) => {
                return Err(Failure::usage(format!("/{name} takes no argument")));
            }
            _ => {
                let hint = "/help lists them. To send it as a prompt, begin with a space";
                return Err(Failure::usage(format!("there is no command /{name}: {hint}")));
            }
        }
        Ok(())
    }

    fn list<'t>(&mut self, rows: impl IntoIterator<Item = (String, &'t str)>) {
        let rows = Vec::from_iter(rows);
        let column = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let line =
            |(name, text)| Line::marked(format!("  {name:column$}  "), ACCENT).and(text, PLAIN);
        self.transcript.aside(rows.into_iter().map(line).collect());
    }

    fn help(&mut self) {
        self.list(KEYS.iter().map(|&(key, does)| (key.into(), does)));
        self.list(COMMANDS.iter().map(|command| (command.usage(), command.does)));
    }

    fn cost(&mut self) {
        let Some(status) = &self.status else { return };
        let spend = status.summary.tree_spend;
        let unknown = || format!("unknown: no price is set for {}", status.model);
        let (input, cached) = (tokens(spend.input_tokens), tokens(spend.cached_tokens));
        let turns = count(status.summary.turn as usize, "turn");
        let rows = [
            ("cost", spend.cost.map_or_else(unknown, |_| cost(spend.cost))),
            ("input", format!("{input} tokens, {cached} cached")),
            ("output", format!("{} tokens", tokens(spend.output_tokens))),
            ("work", format!("{turns}, {}", count(spend.steps as usize, "step"))),
            ("context", context(status)),
        ];
        self.list(rows.iter().map(|(name, text)| ((*name).into(), text.as_str())));
    }

    async fn configure<'t>(&mut self, flags: impl IntoIterator<Item = &'t str>) -> Result {
        let flags = Vec::from_iter(flags);
        let parser = Options::augment_args(clap::Command::new("/set").no_binary_name(true));
        let options =
            parser.try_get_matches_from(&flags).and_then(|it| Options::from_arg_matches(&it));
        let patch = options.map_err(Failure::usage)?.anchored(&self.folder)?.patch();
        self.order(Method::Configure(patch), Some(format!("Set {}", flags.join(" ")))).await
    }

    /// Offers the models that the user's other pods have.
    async fn choose_model(&mut self) -> Result {
        let current = self.status.as_ref().map(|status| status.model.clone());
        let models = self.store.list().await?.into_iter().filter_map(|pod| pod.model);
        let others =
            std::collections::BTreeSet::from_iter(models.filter(|it| Some(it) != current.as_ref()));
        let choice = |model: String| {
            let patch = [("model".into(), model.as_str().into())].into_iter().collect();
            Choice::new(model, "", Pick::Send(Method::Configure(patch)))
        };
        let typed = Choice::new("Another…", "PROVIDER/MODEL", Pick::Recall("/model ".into()));
        let title = format!("The model is {}", current.clone().unwrap_or_default());
        self.offer(&title, others.into_iter().map(choice).chain([typed]));
        Ok(())
    }

    async fn choose_pod(&mut self) -> Result {
        let mut pods = self.store.list().await?;
        pods.retain(|pod| pod.name != self.name);
        pods.sort_by_key(|pod| (pod.status == State::Stopped, std::cmp::Reverse(pod.updated_ms)));
        let choices = pods.into_iter().map(|pod| {
            let note = format!(
                "{} · {} ago · {}",
                pod.status,
                age(pod.updated_ms),
                pod.waiting_on.unwrap_or_default()
            );
            Choice::new(
                &pod.name,
                note.trim_end_matches([' ', '·']),
                Pick::Exit(Exit::Switch(pod.name.clone())),
            )
        });
        if !self.offer("Go to which pod?", choices) {
            self.transcript.tell("◆", "There is no other pod", DIM);
        }
        Ok(())
    }

    fn choose_job(&mut self) {
        let stops = Vec::from_iter(self.jobs().map(|job| {
            let stop = Pick::Send(Method::StopJob { id: job.id });
            Choice::new(format!("Stop job {}", job.id), first_line(&job.label, 200), stop)
        }));
        if stops.is_empty() {
            return self.transcript.tell("◆", "No job is running", DIM);
        }
        let title = format!("`belay jobs {} ID` prints a job's output", self.name);
        self.offer(&title, [Choice::new("Keep them", "", Pick::Nothing)].into_iter().chain(stops));
    }
}
