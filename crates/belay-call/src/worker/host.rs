//! The host's half of a call in a worker process.

use std::os::fd::OwnedFd;
use std::pin::pin;

use anyhow::{anyhow, bail};
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use super::protocol::{FLAG, MAX_MESSAGE, Returned, ToHost, ToWorker};
use crate::Result;
use crate::cx::Cx;
use crate::keeper::{Child, Command, Keepers, Stdio, line};
use crate::report::{HookRun, Interrupted};
use crate::task::Task;
use crate::window::INTERRUPTED;

impl<T: DeserializeOwned + Send + 'static> Task<T> {
    /// A call of the [`Worker`](crate::Worker) named `name`, in a process of its own.
    ///
    /// A crash is an error of this call alone. A worker that will not stop is killed when the
    /// grace is over, and whatever it started ends with the call. What it prints is the call's
    /// [output](Task::on_output).
    pub fn process(keepers: &Keepers, name: &str, args: impl Serialize) -> Self {
        let (keepers, name, args) = (keepers.clone(), name.to_owned(), serde_json::to_value(args));
        let (hand_over, handed_over) = oneshot::channel::<Option<Link>>();
        let task = Self::cooperative(|cx| async move {
            let _wait = cx.window.wait_on_processes();
            let mut link = Link::start(&keepers, cx.clone()).await?;
            let (result, hook_due) = link.call(name, args?).await?;
            let _ = hand_over.send(hook_due.then_some(link));
            match result {
                Returned::Ok(value) => Ok(serde_json::from_value(value)?),
                Returned::Error(error) => Err(anyhow!(error)),
                Returned::Interrupted(output) => {
                    Err(Interrupted { output, ..Interrupted::default() }.into())
                }
            }
        });
        let hook = async {
            match handed_over.await {
                Ok(Some(mut link)) => link.run_hook().await.map(|()| HookRun::Ran),
                Ok(None) => Ok(HookRun::NotDue),
                Err(_) => Ok(HookRun::Skipped),
            }
        };
        task.hook(Box::new(|| hook.boxed()))
    }
}

/// A worker process. Dropping it kills the worker.
struct Link {
    cx: Cx,
    child: Child,
    lines: FramedRead<UnixStream, LinesCodec>,
    printed: pipe::Receiver,
    /// The first bytes of a character that a read has cut in two.
    torn: Vec<u8>,
}

impl Link {
    async fn start(keepers: &Keepers, cx: Cx) -> Result<Self> {
        let (socket, far_end) = std::os::unix::net::UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let (stdio, printed) = Stdio::captured()?;
        let stdio = Stdio { stdin: OwnedFd::from(far_end), ..stdio };
        let command = Command::new(keepers.program()?, [FLAG]);
        // Starting a worker is no effect: it commits for itself.
        let child = keepers.spawn_if(&cx, command, stdio, || Ok(())).await?;
        let codec = LinesCodec::new_with_max_length(MAX_MESSAGE);
        Ok(Self {
            cx,
            child,
            lines: FramedRead::new(UnixStream::from_std(socket)?, codec),
            printed,
            torn: Vec::new(),
        })
    }

    /// The worker's result, and whether its hook is due. If not, the worker is gone.
    async fn call(&mut self, name: String, args: Value) -> Result<(Returned, bool)> {
        let cx = self.cx.clone();
        let returned = tokio::select! {
            biased;
            returned = self.converse(name, args) => returned,
            () = cx.grace_over() => return Err(self.child.kill().await?.into()),
        };
        let interrupted = cx.window.close().interrupt.is_some();
        let hook_due = interrupted && matches!(returned, Ok((_, true)));
        if !hook_due {
            self.dismiss().await;
        }
        Ok((returned?.0, hook_due))
    }

    /// Ends the worker with all that it started, which frees its keeper. Its answer stands.
    async fn dismiss(&mut self) {
        let _ = self.child.kill().await;
    }

    /// The worker's result, and whether it has a hook.
    async fn converse(&mut self, name: String, args: Value) -> Result<(Returned, bool)> {
        let cx = self.cx.clone();
        let interrupted = cx.handle().interrupted();
        self.send(&ToWorker::Start { name, id: cx.id().into(), args, interrupted }).await?;
        let mut interrupt = pin!(cx.window.until(INTERRUPTED).fuse());
        loop {
            let message = tokio::select! {
                biased;
                () = &mut interrupt => {
                    self.send(&ToWorker::Interrupt).await?;
                    continue;
                }
                message = self.receive() => message?,
            };
            match message {
                ToHost::Commit => self.send(&ToWorker::Granted(cx.commit().is_ok())).await?,
                ToHost::Returned { result, observed, has_hook } => {
                    if observed {
                        cx.window.observe();
                    }
                    return Ok((result, has_hook));
                }
                ToHost::Interrupted => cx.handle().interrupt(),
                ToHost::Output(_) | ToHost::HookRan(_) => {}
            }
        }
    }

    async fn run_hook(&mut self) -> Result<()> {
        self.send(&ToWorker::RunHook).await?;
        loop {
            match self.receive().await? {
                ToHost::HookRan(result) => {
                    self.dismiss().await;
                    return result.map_err(|error| anyhow!(error));
                }
                ToHost::Commit => self.send(&ToWorker::Granted(false)).await?,
                ToHost::Interrupted | ToHost::Output(_) | ToHost::Returned { .. } => {}
            }
        }
    }

    async fn send(&mut self, message: &ToWorker) -> Result<()> {
        // If the worker is gone, receiving says why.
        let _ = self.lines.get_mut().write_all(&line(message)?).await;
        Ok(())
    }

    /// The worker's next message, passing on its output meanwhile. Cancel safe.
    async fn receive(&mut self) -> Result<ToHost> {
        let mut bytes = [0; 4096];
        loop {
            // Not biased: a worker that prints without end must still be heard.
            let line = tokio::select! {
                Ok(count @ 1..) = self.printed.read(&mut bytes) => {
                    self.print(&bytes[..count]);
                    continue;
                }
                line = self.lines.next() => line,
            };
            self.pass_on_printed();
            match line {
                Some(Ok(line)) => match serde_json::from_str(&line) {
                    Ok(ToHost::Output(text)) => self.cx.output(&text),
                    Ok(message) => return Ok(message),
                    Err(error) => bail!("the worker's message was cut short: {error}"),
                },
                Some(Err(LinesCodecError::MaxLineLengthExceeded)) => {
                    bail!("the worker's result is over {} MiB", MAX_MESSAGE >> 20)
                }
                _ => bail!("the worker ended without a result: {}", self.child.status().await?),
            }
        }
    }

    /// What was printed before a message comes before it.
    fn pass_on_printed(&mut self) {
        let waiting = rustix::io::ioctl_fionread(&self.printed).unwrap_or(0);
        let mut bytes = vec![0; waiting as usize];
        if let Ok(count @ 1..) = rustix::io::read(&self.printed, &mut bytes) {
            self.print(&bytes[..count]);
        }
    }

    fn print(&mut self, bytes: &[u8]) {
        self.torn.extend(bytes);
        let torn = self.torn.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let whole = self.torn.drain(..self.torn.len() - torn);
        self.cx.output(&String::from_utf8_lossy(whole.as_slice()));
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.child.kill_unawaited();
    }
}
