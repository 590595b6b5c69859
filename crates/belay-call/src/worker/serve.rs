//! The worker process.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{anyhow, bail};

use super::Worker;
use super::protocol::{Returned, ToHost, ToWorker};
use crate::Result;
use crate::cx::Cx;
use crate::handle::Handle;
use crate::keeper::line;
use crate::panics::catch_async;
use crate::report::Interrupted;
use crate::sync::{Mutex, lock};
use crate::window::{Ask, Cause, Window};

struct Host {
    /// This process's copy of the host's window.
    window: Arc<Window>,
    socket: Mutex<UnixStream>,
    grants: Mutex<mpsc::Receiver<bool>>,
}

impl Host {
    fn send(&self, message: &ToHost) -> Result<()> {
        io::stdout().flush()?;
        let mut socket = lock(&self.socket);
        if self.window.state().interrupt.is_some() {
            socket.write_all(&line(&ToHost::Interrupted)?)?;
        }
        Ok(socket.write_all(&line(message)?)?)
    }

    fn commit(&self) -> bool {
        let grants = lock(&self.grants);
        let granted = self.send(&ToHost::Commit).is_ok() && grants.recv() == Ok(true);
        if !granted {
            self.window.mark(Ask::Interrupt(Cause::Asked));
            self.window.observe();
        }
        granted
    }
}

pub(crate) fn serve(workers: impl IntoIterator<Item = Worker>) -> Result<()> {
    // Off stdin, where the worker or its children could read from it.
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let lines = BufReader::new(socket.try_clone()?).lines();
    let mut orders = lines.map_while(|line| serde_json::from_str(&line.ok()?).ok());
    let Some(ToWorker::Start { name, id, args, interrupted }) = orders.next() else {
        bail!("a worker is started by its host");
    };

    let (grant, grants) = mpsc::sync_channel(1);
    let (hook_due, hook_order) = mpsc::sync_channel(1);
    let host = Arc::new(Host {
        window: Arc::default(),
        socket: Mutex::new(socket),
        grants: Mutex::new(grants),
    });
    let cx = mirror(&host, id);
    if interrupted {
        cx.handle().interrupt();
    }
    let call = cx.handle();
    thread::Builder::new().spawn(move || obey(orders, &call, &grant, &hook_due))?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    cx.window.open();
    let (result, hook) = match workers.into_iter().find(|worker| worker.name == name) {
        Some(Worker { work, hook, .. }) => {
            (runtime.block_on(catch_async(async { work(args.clone(), cx.clone()).await })), hook)
        }
        None => (Err(anyhow!("no worker named `{name}` was given to `enter`")), None),
    };
    let result = match result {
        Ok(value) => Returned::Ok(value),
        Err(error) => match Interrupted::find(&error) {
            Some(interrupted) => Returned::Interrupted(interrupted.output.clone()),
            None => Returned::Error(format!("{error:#}")),
        },
    };
    let observed = cx.window.close().observed;
    host.send(&ToHost::Returned { result, observed, has_hook: hook.is_some() })?;

    if let (Some(hook), Ok(())) = (hook, hook_order.recv()) {
        let ran = runtime.block_on(catch_async(async { hook(args).await }));
        host.send(&ToHost::HookRan(ran.map_err(|error| format!("{error:#}"))))?;
    }
    runtime.shutdown_background();
    Ok(())
}

fn mirror(host: &Arc<Host>, id: String) -> Cx {
    let (printer, gate) = (host.clone(), host.clone());
    Cx {
        window: host.window.clone(),
        id: id.into(),
        // The host keeps the time.
        grace: Duration::MAX,
        output: Some(Arc::new(move |text| drop(printer.send(&ToHost::Output(text.into()))))),
        host_gate: Some(Arc::new(move || gate.commit())),
    }
}

fn obey(
    orders: impl Iterator<Item = ToWorker>,
    call: &Handle,
    grant: &mpsc::SyncSender<bool>,
    hook_due: &mpsc::SyncSender<()>,
) {
    for order in orders {
        match order {
            ToWorker::Interrupt => call.interrupt(),
            ToWorker::Granted(granted) => _ = grant.send(granted),
            ToWorker::RunHook => _ = hook_due.send(()),
            ToWorker::Start { .. } => {}
        }
    }
    call.interrupt();
}
