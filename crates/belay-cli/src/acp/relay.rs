//! The way from one pod to the editor: its events as updates, and each answer in its place.

use std::time::Duration;

use agent_client_protocol_schema::v1::{
    self as acp, ContentChunk, NoticeSeverity as Severity, SessionUpdate as Update,
    ToolCallStatus as Status,
};
use belay::{Approval, Ending, Event, EventKind, Events, PodHandle, Reason, State, Trigger};
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::cards::{self, Cards};
use super::editor::{Editor, refusal};
use super::questions::{self, Questions};
use super::{modes, prompt};
use crate::output::describe;

/// Each update repeats all of a call's output, so it is sent no more often than this.
const OUTPUT_PERIOD: Duration = Duration::from_millis(50);

/// A request that opens a session, by its id.
pub enum Greeting {
    New(Value),
    /// The whole conversation comes before the answer.
    Load(Value),
    Resume(Value),
}

impl Greeting {
    pub fn id(&self) -> &Value {
        let (Self::New(id) | Self::Load(id) | Self::Resume(id)) = self;
        id
    }
}

type Ended = Result<Ending, belay::Error>;

pub enum Order {
    Greet(Greeting),
    Prompt(Value, BoxFuture<'static, Ended>),
}

/// What the editor already has of the events that are being relayed.
#[derive(Clone, Copy, PartialEq)]
enum Seen {
    /// They are the past.
    Nothing,
    /// It has the user's messages, since it sent them.
    Prompts,
    /// Another client, or a notification, is at work.
    NoPrompts,
}

pub struct Relay {
    pod: PodHandle,
    id: acp::SessionId,
    editor: Editor,
    shows_notices: bool,
    events: Events,
    cards: Cards,
    output_due: Option<Instant>,
    questions: Questions,
    /// The questions that were put, and whose end has not been relayed.
    asked: Vec<Approval>,
    /// The last turn whose end was relayed.
    ended: u64,
    /// Whether the reply in flight has shown any text.
    in_mid_reply: bool,
    mode: acp::SessionModeId,
}

impl Relay {
    pub fn new(
        pod: PodHandle,
        editor: Editor,
        cards: Cards,
        questions: Questions,
        shows_notices: bool,
    ) -> Self {
        Self {
            id: pod.name().to_owned().into(),
            events: pod.events(),
            mode: modes::current(&pod.status().summary.settings),
            pod,
            editor,
            shows_notices,
            cards,
            output_due: None,
            questions,
            asked: Vec::new(),
            ended: 0,
            in_mid_reply: false,
        }
    }

    /// Ends when there will be no more orders, and every prompt has its answer.
    pub async fn run(mut self, mut orders: mpsc::Receiver<Order>) {
        let mut prompts = FuturesUnordered::new();
        let (mut is_wanted, mut is_listening) = (true, false);
        while is_wanted || !prompts.is_empty() {
            let seen = if prompts.is_empty() { Seen::NoPrompts } else { Seen::Prompts };
            let due = self.output_due;
            tokio::select! {
                biased;
                Some((id, ended)) = prompts.next() => self.answer(&id, ended).await,
                order = orders.recv(), if is_wanted => match order {
                    Some(Order::Prompt(id, ended)) => prompts.push(ended.map(|ended| (id, ended))),
                    Some(Order::Greet(greeting)) => is_listening = self.greet(greeting).await,
                    None => is_wanted = false,
                },
                Some(()) = OptionFuture::from(due.map(sleep_until)) => {
                    self.output_due = None;
                    let news = self.cards.news();
                    self.change(news).await;
                }
                event = self.events.next(), if is_listening => match event {
                    Some(Ok(event)) => self.relay(event, seen).await,
                    Some(Err(error)) => self.notice(Severity::Error, error.to_string()).await,
                    None => is_listening = false,
                },
            }
        }
    }

    /// Says whether the session is open.
    async fn greet(&mut self, greeting: Greeting) -> bool {
        let mut alerts = Vec::new();
        if let Greeting::Load(id) = &greeting {
            self.events = self.pod.events_after(0);
            while let Some(event) = self.events.next_published().await {
                match event {
                    Ok(event @ Event { kind: EventKind::Alert { .. }, .. }) => alerts.push(event),
                    Ok(event) => self.relay(event, Seen::Nothing).await,
                    Err(error) => {
                        self.editor.respond(id, Err::<(), _>(refusal(error))).await;
                        return false;
                    }
                }
            }
        }
        self.mode = modes::current(&self.pod.status().summary.settings);
        let modes = modes::offer(self.mode.clone());
        let answer = match &greeting {
            Greeting::New(_) => json!(acp::NewSessionResponse::new(self.id.clone()).modes(modes)),
            Greeting::Load(_) => json!(acp::LoadSessionResponse::new().modes(modes)),
            Greeting::Resume(_) => json!(acp::ResumeSessionResponse::new().modes(modes)),
        };
        self.editor.respond(greeting.id(), Ok(answer)).await;
        let commands = acp::AvailableCommandsUpdate::new(prompt::commands());
        self.update(Update::AvailableCommandsUpdate(commands)).await;
        for alert in alerts {
            self.relay(alert, Seen::NoPrompts).await;
        }
        self.settle(|_| true, None).await;
        self.ask_what_is_open().await;
        true
    }

    /// All that a prompt's turns did reaches the editor before the answer, and nothing later does.
    async fn answer(&mut self, id: &Value, ended: Ended) {
        while ended.as_ref().is_ok_and(|ending| self.ended < ending.turn)
            && let Some(Ok(event)) = self.events.next_published().await
        {
            self.relay(event, Seen::Prompts).await;
        }
        let reason = ended.map_err(refusal).and_then(|ending| prompt::stop_reason(&ending));
        self.editor.respond(id, reason.map(acp::PromptResponse::new)).await;
    }

    async fn relay(&mut self, Event { kind, seq, .. }: Event, seen: Seen) {
        let is_live = seen != Seen::Nothing;
        let aside = |title, text| {
            Update::ToolCall(cards::aside(format!("entry-{}", seq.unwrap_or(0)), title, text))
        };
        match kind {
            EventKind::Text { text } => {
                self.in_mid_reply = true;
                self.update(Update::AgentMessageChunk(chunk(text))).await;
            }
            EventKind::Reasoning { text } => {
                self.update(Update::AgentThoughtChunk(chunk(text))).await
            }
            EventKind::User { text, input } if seen != Seen::Prompts => {
                let id = acp::MessageId::new(format!("input-{input}"));
                self.update(Update::UserMessageChunk(chunk(text).message_id(id))).await;
            }
            EventKind::Notification { ref text, .. } => {
                self.update(aside("Notification", text)).await
            }
            EventKind::Compaction { ref summary } => {
                self.update(aside("Summarised the earlier conversation", summary)).await;
            }
            EventKind::ToolCall { id, name, arguments } => {
                let card = self.cards.begin(id, name, arguments);
                self.update(Update::ToolCall(card)).await;
            }
            EventKind::ToolOutput { id, text } => {
                self.cards.print(&id, &text);
                self.output_due.get_or_insert_with(|| Instant::now() + OUTPUT_PERIOD);
            }
            EventKind::ToolResult { id, outcome, output } => {
                self.settle(|asked| card_of(asked) == id, None).await;
                let ended = self.cards.end(&id, outcome, &output);
                self.change(ended).await;
            }
            EventKind::Approval(asked) if is_live => self.ask(asked).await,
            EventKind::Answered { id, allowed } => {
                self.settle(|asked| asked.id == id, Some(allowed)).await
            }
            EventKind::Usage { .. } => {
                self.in_mid_reply = false;
                if is_live {
                    self.report_status().await;
                }
            }
            EventKind::Retry { .. } if is_live => {
                // What was sent cannot be taken back.
                if std::mem::take(&mut self.in_mid_reply) {
                    let broke_off = "\n\n*(That reply broke off, and begins again.)*\n\n";
                    self.update(Update::AgentMessageChunk(chunk(broke_off))).await;
                }
                self.notice(Severity::Info, describe(&kind, 0).unwrap_or_default()).await;
            }
            EventKind::Alert { text } => self.notice(Severity::Warning, text).await,
            EventKind::TurnStart { trigger: Trigger::Resume, .. } if is_live => {
                self.change(self.cards.mark_all(Status::InProgress)).await;
                self.ask_what_is_open().await;
            }
            EventKind::TurnEnd { turn, reason, ref cause } => {
                (self.ended, self.in_mid_reply) = (turn, false);
                self.settle(|asked| asker(asked).is_none(), None).await;
                self.change(self.cards.mark_all(Status::Pending)).await;
                let is_news = match reason {
                    Reason::Error => seen == Seen::NoPrompts,
                    Reason::Limit => is_live,
                    Reason::Paused => is_live && cause.is_some(),
                    Reason::Finished | Reason::Cancelled => false,
                };
                if is_news {
                    self.notice(Severity::Warning, describe(&kind, 0).unwrap_or_default()).await;
                }
            }
            _ => {}
        }
    }

    async fn report_status(&mut self) {
        let status = self.pod.status();
        if let Some(size) = status.context_window {
            let cost = status.summary.tree_spend.cost.map(|dollars| acp::Cost::new(dollars, "USD"));
            self.update(Update::UsageUpdate(
                acp::UsageUpdate::new(status.context_tokens, size).cost(cost),
            ))
            .await;
        }
        let mode = modes::current(&status.summary.settings);
        if std::mem::replace(&mut self.mode, mode.clone()) != mode {
            self.update(Update::CurrentModeUpdate(acp::CurrentModeUpdate::new(mode))).await;
        }
    }

    /// A question from before a pause or a load has no event of its own.
    async fn ask_what_is_open(&mut self) {
        let status = self.pod.status();
        if status.summary.status != State::Paused {
            for asked in status.approvals {
                self.ask(asked).await;
            }
        }
    }

    /// The editor has no card for a descendant's call, so such a question gets one of its own.
    async fn ask(&mut self, asked: Approval) {
        if self.asked.iter().any(|open| open.id == asked.id) {
            return;
        }
        let card = card_of(&asked).to_owned();
        if !self.cards.is_open(&card) {
            let title = format!("{} asks", asker(&asked).unwrap_or(self.pod.name()));
            self.update(Update::ToolCall(acp::ToolCall::new(card.clone(), title))).await;
        }
        let (shown, options) = (self.cards.question(&card, &asked), questions::options(&asked));
        let params = acp::RequestPermissionRequest::new(self.id.clone(), shown, options);
        let request = self.questions.pose(&asked);
        self.asked.push(asked);
        self.editor.send(Some(&request), "session/request_permission", params).await;
    }

    /// Takes back the questions that need no answer any more, and shows what became of them.
    async fn settle(&mut self, is_settled: impl Fn(&Approval) -> bool, allowed: Option<bool>) {
        for asked in Vec::from_iter(self.asked.extract_if(.., |asked| is_settled(asked))) {
            if let Some(request) = self.questions.withdraw(&asked.id) {
                self.editor.send(None, "$/cancel_request", json!({ "requestId": request })).await;
            }
            let status = allowed.map(|allowed| match self.cards.is_open(card_of(&asked)) {
                _ if !allowed => Status::Failed,
                true => Status::InProgress,
                false => Status::Completed,
            });
            self.change(status.map(|status| cards::mark(card_of(&asked), status))).await;
        }
    }

    /// An editor with no place for notices gets them among the model's thoughts, or its words.
    async fn notice(&mut self, severity: Severity, text: String) {
        let update = match severity {
            _ if self.shows_notices => Update::Notice(acp::Notice::new(severity, text)),
            Severity::Info => Update::AgentThoughtChunk(chunk(format!("\n\nbelay: {text}\n\n"))),
            _ => Update::AgentMessageChunk(chunk(format!("\n\n> belay: {text}\n\n"))),
        };
        self.update(update).await;
    }

    async fn change(&mut self, cards: impl IntoIterator<Item = acp::ToolCallUpdate>) {
        for card in cards {
            self.update(Update::ToolCallUpdate(card)).await;
        }
    }

    async fn update(&mut self, update: Update) {
        let params = acp::SessionNotification::new(self.id.clone(), update);
        self.editor.send(None, "session/update", params).await;
    }
}

fn chunk(text: impl Into<String>) -> ContentChunk {
    ContentChunk::new(text.into().into())
}

/// The descendant that asks, unless the pod itself does.
fn asker(asked: &Approval) -> Option<&str> {
    belay::asker_of(&asked.id)
}

fn card_of(asked: &Approval) -> &str {
    if asker(asked).is_some() { &asked.id } else { &asked.call }
}
