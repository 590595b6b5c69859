//! What each key does.

use std::io::Write;

use belay::{Method, Mode, State};
use crossterm::event::KeyCode::{Char, Enter, Esc, Tab, Up};
use crossterm::event::{KeyEvent, KeyModifiers};
use tokio::process::Command;

use super::{Asking, Dialog, Exit, Pick, Sent, Session, is_prompt};
use crate::failure::{Failure, Result};
use crate::output::{first_line, subject};
use crate::tui::menu::{Choice, Menu, Touched};
use crate::tui::{attachments, records};

const NONE: KeyModifiers = KeyModifiers::NONE;
const CTRL: KeyModifiers = KeyModifiers::CONTROL;
const SHIFT: KeyModifiers = KeyModifiers::SHIFT;
const ALT: KeyModifiers = KeyModifiers::ALT;

const AGAIN_TO_LEAVE: &str = "ctrl-c again leaves";

impl Session<'_> {
    pub(super) async fn on_key(&mut self, key: KeyEvent) -> Result {
        let hint = self.hint.take();
        let is_escape = matches!((key.code, key.modifiers), (Esc, _) | (Char('c'), CTRL));
        if let Some(Dialog { menu, .. }) = &mut self.dialog {
            return match menu.key(key) {
                Touched::Picked(pick) => self.pick(pick).await,
                Touched::Not if is_escape => self.pick(Pick::Nothing).await,
                Touched::Moved | Touched::Not => Ok(()),
            };
        }
        let menu = match &mut self.asking {
            Some((_, Asking::Choosing(menu))) => Some(menu),
            _ => self.completions.as_mut(),
        };
        match menu.map_or(Touched::Not, |menu| menu.key(key)) {
            Touched::Picked(pick) => return self.pick(pick).await,
            Touched::Moved => return Ok(()),
            Touched::Not => {}
        }
        let is_empty = self.editor.is_empty();
        match (key.code, key.modifiers) {
            _ if is_escape && (self.is_searching || self.completions.is_some()) => {
                (self.completions, self.is_searching) = (None, false);
            }
            _ if is_escape && matches!(self.asking, Some((_, Asking::Explaining))) => {
                self.offer_answers()
            }
            (Esc, _) => self.cancel(),
            // A host that is stuck must not keep the user here.
            (Char('c' | 'd'), CTRL) if self.exit.is_some() => self.wire = None,
            (Char('c'), CTRL) if self.is_at_work() => self.cancel(),
            (Char('c'), CTRL) if !is_empty => _ = self.editor.take(),
            (Char('c'), CTRL) if hint != Some(AGAIN_TO_LEAVE) => self.hint = Some(AGAIN_TO_LEAVE),
            (Char('c' | 'd'), CTRL) if is_empty => self.leave(),
            (Char('s'), CTRL) if self.state() != State::Paused && self.wire.is_some() => {
                self.order(Method::Pause { gentle: false }, None).await?;
            }
            (Char('s' | 'q'), CTRL) => self.order(Method::Resume {}, None).await?,
            (Char('x'), CTRL) => self.cancel_call().await?,
            (Char('o'), CTRL) => self.page().await?,
            (Char('z'), CTRL) => self.terminal.suspend()?,
            (Char('l'), CTRL) => self.terminal.clear()?,
            (Tab, NONE) => self.on_tab().await?,
            // The start of a message, whose later letters must answer nothing.
            (Char(_), NONE | SHIFT) if self.is_choosing() => {
                self.set_asking(Asking::Deferred);
                self.on_editor_key(key).await?;
            }
            _ if self.is_choosing() => {}
            _ => self.on_editor_key(key).await?,
        }
        Ok(())
    }

    async fn on_editor_key(&mut self, key: KeyEvent) -> Result {
        let mut inbox = self.status.iter().flat_map(|it| &it.inbox);
        let last_pending = inbox.rfind(|item| is_prompt(item)).map(|item| item.id);
        match (key.code, key.modifiers, last_pending) {
            (Enter, NONE, _) if self.is_searching => self.is_searching = false,
            (Enter, NONE, _) if self.editor.continue_line() => {}
            (Enter, NONE, _) => self.submit(Mode::Steer).await?,
            (Up, held, Some(input)) if held == ALT || self.editor.is_empty() => {
                self.order(Method::Withdraw { input }, None).await?;
            }
            (Char('g'), CTRL, _) => self.edit_outside().await?,
            (Char('r'), CTRL, _) => {
                self.recall_earlier_prompts().await?;
                self.is_searching = true;
            }
            (code, held, _) => {
                if code == Up || (code, held) == (Char('p'), CTRL) {
                    self.recall_earlier_prompts().await?;
                }
                self.editor.key(key, self.terminal.width());
            }
        }
        self.complete();
        Ok(())
    }

    pub(super) fn on_paste(&mut self, text: &str) {
        if self.is_choosing() {
            self.set_asking(Asking::Deferred);
        }
        self.editor.paste(text);
        self.completions = None;
    }

    async fn on_tab(&mut self) -> Result {
        match (self.completions.take().map(|menu| menu.selected()), &self.asking) {
            (_, Some((_, Asking::Choosing(_)))) => self.set_asking(Asking::Deferred),
            (Some(Pick::Command(name)), _) => self.editor.set(&format!("/{name} ")),
            (Some(pick), _) => self.pick(pick).await?,
            (None, Some(_)) => self.offer_answers(),
            (None, None) if self.state() == State::Running => self.submit(Mode::Queue).await?,
            (None, None) => {}
        }
        Ok(())
    }

    async fn submit(&mut self, mode: Mode) -> Result {
        let typed = self.editor.text().trim().to_owned();
        if let Some((question, Asking::Explaining)) = &self.asking {
            let refusal = question.refusal(Some(typed).filter(|reason| !reason.is_empty()));
            self.editor.take();
            return self.order(refusal, None).await;
        }
        let (name, rest) = typed.split_once(char::is_whitespace).unwrap_or((&typed, ""));
        // A path such as /etc/hosts begins a prompt, and so does anything after a space.
        let is_command = self.editor.text().starts_with('/') && !name[1..].contains(['/', '.']);
        if is_command {
            self.command(&name[1..], rest.trim()).await?;
            self.take_typed();
        } else if !typed.is_empty() {
            self.prompt(mode).await?;
        }
        Ok(())
    }

    pub(super) async fn pick(&mut self, pick: Pick) -> Result {
        (self.dialog, self.completions, self.is_searching) = (None, None, false);
        match pick {
            Pick::Command(name) => {
                self.editor.take();
                Box::pin(self.command(name, "")).await?;
            }
            Pick::Path(path) => self.editor.replace_word(&(attachments::mention(&path) + " ")),
            Pick::Recall(text) => self.editor.set(&text),
            Pick::Send(method) => self.order(method, None).await?,
            Pick::Exit(exit) => self.exit = Some(exit),
            Pick::Stop => {
                self.exit = Some(Exit::Leave);
                self.send(Method::Shutdown {}, Sent::Stop);
            }
            Pick::Explain => self.set_asking(Asking::Explaining),
            Pick::Nothing => {}
        }
        Ok(())
    }

    /// Says whether there was anything to offer.
    pub(super) fn offer(
        &mut self,
        title: &str,
        choices: impl IntoIterator<Item = Choice<Pick>>,
    ) -> bool {
        self.dialog = Menu::of(choices).map(|menu| Dialog { title: title.into(), menu });
        self.dialog.is_some()
    }

    pub(super) fn leave(&mut self) {
        if !self.has_work() {
            self.exit = Some(Exit::Leave);
            return;
        }
        let detach = Choice::new("Detach", "it goes on", Pick::Exit(Exit::Leave)).on('d');
        let stop = Choice::new("Stop", "it can be resumed", Pick::Stop).on('s');
        self.offer("The pod is at work", [detach, stop]);
    }

    async fn cancel_call(&mut self) -> Result {
        let choices = self.transcript.calls.iter().map(|running| {
            let cancel = Method::Cancel { turn: None, call: Some(running.id.clone()) };
            let subject = first_line(&subject(&running.call.arguments), 200);
            Choice::new(&running.call.name, subject, Pick::Send(cancel))
        });
        match Vec::from_iter(choices) {
            none if none.is_empty() => self.hint = Some("No call is running"),
            one if one.len() == 1 => self.pick(one[0].value.clone()).await?,
            several => _ = self.offer("Cancel which call?", several),
        }
        Ok(())
    }

    async fn recall_earlier_prompts(&mut self) -> Result {
        if !std::mem::replace(&mut self.has_earlier_prompts, true) {
            self.editor.remember_earlier(records::prompts_in(self.store, &self.folder).await?);
        }
        Ok(())
    }

    async fn edit_outside(&mut self) -> Result {
        let mut file = tempfile::Builder::new().prefix("belay-").suffix(".md").tempfile()?;
        file.write_all(self.editor.text().as_bytes())?;
        self.open_with("${VISUAL:-${EDITOR:-vi}}", file.path()).await?;
        let saved =
            crate::config::read_text(file.path())?.map(|saved| saved.text).unwrap_or_default();
        self.editor.take();
        self.editor.paste(saved.trim_end());
        Ok(())
    }

    async fn page(&mut self) -> Result {
        let file = tempfile::Builder::new().prefix("belay-").tempfile()?;
        let (width, colour) = (self.terminal.width(), self.terminal.has_colour());
        let writing = records::write_all(self.store, &self.name, width, colour, &file);
        self.terminal.unless_interrupted(writing).await?;
        self.open_with("${PAGER:-less +G}", file.path()).await
    }

    /// `program` is for the shell to expand. What it names may have arguments, quoted or not.
    async fn open_with(&mut self, program: &str, file: &std::path::Path) -> Result {
        // With the trap, a Ctrl-C that the program handles does not end the shell above it.
        let script = format!("trap : INT; export LESS=\"-R $LESS\"; eval \"{program}\" '\"$1\"'");
        let mut shell = Command::new("sh");
        match self.terminal.lend(shell.args(["-c", &script, "belay"]).arg(file)).await?? {
            status if status.success() => Ok(()),
            status => Err(Failure::failed(format!("{program} ended with {status}"))),
        }
    }
}
