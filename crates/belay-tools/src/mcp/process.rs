//! A server that is a program: it runs under a keeper, and is spoken to on its stdin and stdout.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use belay::call::{Command, Keepers, Outcome, Stdio, Task};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::lock;
use crate::printed::Printed;

/// How long a server has to exit by itself once its stdin is closed.
const PARTING: Duration = Duration::from_secs(1);
const KEPT_STDERR: usize = 1 << 10;

pub struct Process {
    /// Ends with how the program did, once all that it started is gone too.
    task: Task<String>,
    stderr: Arc<Mutex<String>>,
    exited: CancellationToken,
}

impl Process {
    /// Also gives the program's stdout and stdin.
    pub fn start(keepers: Keepers, command: Command) -> io::Result<(Self, (Receiver, Sender))> {
        let ((stdin, input), (output, stdout)) = (io::pipe()?, io::pipe()?);
        let (mut errors, stderr) = Printed::new(KEPT_STDERR)?;
        let stdio = Stdio { stdin: stdin.into(), stdout: stdout.into(), stderr };
        let pipes = (Receiver::from_owned_fd(output.into())?, Sender::from_owned_fd(input.into())?);

        let stderr = Arc::<Mutex<String>>::default();
        let (kept, exited) = (stderr.clone(), CancellationToken::new());
        let on_exit = exited.clone().drop_guard();
        let mut task = Task::cooperative(move |cx| async move {
            let mut child = keepers.spawn(&cx, command, stdio).await?;
            let supervise = async {
                let exit = child.wait(&cx).await;
                drop(on_exit);
                if exit.as_ref().is_ok_and(|exit| exit.leftovers) {
                    cx.handle().interrupt();
                    let _ = child.wait_all(&cx).await;
                }
                Ok(format!("it ended with {}", exit?.status))
            };
            let following = async {
                errors.follow().await;
                std::future::pending().await
            };
            let ended = tokio::select! {
                ended = supervise => ended,
                never = following => never,
            };
            *lock(&kept) = errors.finish().to_string();
            ended
        });
        task.spawn();
        Ok((Self { task, stderr, exited }, pipes))
    }

    /// Waits for the program itself: a child that it left behind may hold its stdout open.
    pub fn exited(&self) -> impl Future<Output = ()> + use<> {
        self.exited.clone().cancelled_owned()
    }

    /// Once its stdin is closed: waits, then TERM, then KILL. Says how it ended, if by itself,
    /// and what it wrote to stderr.
    pub async fn end(self) -> (Option<String>, String) {
        if timeout(PARTING, self.exited()).await.is_err() {
            self.task.handle().interrupt();
        }
        let how = match self.task.join().await.outcome {
            Outcome::Ok(how) => Some(how),
            Outcome::Error(error) => Some(format!("{error:#}")),
            _ => None,
        };
        (how, lock(&self.stderr).clone())
    }
}
