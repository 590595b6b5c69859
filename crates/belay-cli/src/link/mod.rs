//! Reaches a pod from another process, whether or not a host has it.

mod remove;

use belay::socket::Client;
use belay::{Done, ErrorKind, Method, PodHandle, Status};

use crate::cluster::Cluster;
use crate::config::{self, Options};
use crate::failure::{Failure, Result};
use crate::home::{Claim, Store, has_gone};
use crate::host::detached::{self, Life, Order};
use crate::host::{Purpose, Setup, check_base_url};

/// A pod that stops as often as this, each time just as it is reached, is given up on.
const TRIES: usize = 8;

impl Store {
    /// Connects to the pod, starting a detached host if none has it. It takes `flags` either way.
    pub async fn start(&self, name: &str, flags: &Options) -> Result<Client> {
        self.start_for(name, flags, Life::UntilStopped).await
    }

    /// As [`start`](Self::start). `life` counts only if a host is started.
    pub async fn start_for(&self, name: &str, flags: &Options, life: Life) -> Result<Client> {
        belay::check_name(name)?;
        self.check_for_secrets(flags)?;
        let order = Order { name: name.into(), flags: flags.clone(), life };
        for _ in 0..TRIES {
            let (client, has_flags) = match self.connect(name).await? {
                Some(client) => (Some(client), false),
                None if let Some(cluster) = self.cluster() => {
                    (self.start_in(cluster, name, flags).await?, false)
                }
                None if belay::parent_of(name).is_some() => (self.open_child(name).await?, false),
                None => {
                    let is_new = detached::start(&order).await?;
                    (self.connect(name).await?, is_new)
                }
            };
            let Some(mut client) = client else { continue };
            // Even with no flags, this tells a pod that is stopping from one that is up.
            let patch = if has_flags { Default::default() } else { flags.patch() };
            let method =
                if patch.is_empty() { Method::Collect {} } else { Method::Configure(patch) };
            match client.request(&method).await {
                Err(error) if has_gone(&error) => client.closed().await,
                taken => return Ok(taken.map(|_| client)?),
            }
        }
        Err(keeps_stopping(name))
    }

    /// Flags reach a cluster's pods through its database.
    fn check_for_secrets(&self, flags: &Options) -> Result {
        if self.cluster().is_some() { check_base_url(flags) } else { Ok(()) }
    }

    /// `None` if it stopped again at once. A new pod is told this process's folder and variables,
    /// which a host on this machine would inherit.
    async fn start_in(
        &self,
        cluster: &Cluster,
        name: &str,
        flags: &Options,
    ) -> Result<Option<Client>> {
        let mut flags = flags.clone();
        if !self.has(name).await? {
            let Options { model, base_url, approve, .. } = Options::read(config::environment()?)?;
            flags.folder = Some(flags.folder_or_current()?);
            flags.model = flags.model.or(model);
            flags.base_url = flags.base_url.or(base_url);
            flags.approve = flags.approve.or(approve);
            check_base_url(&flags)?;
        }
        match cluster.start(name, serde_json::to_value(flags).map_err(Failure::usage)?).await {
            Err(error) if has_gone(&error) => Ok(None),
            started => Ok(Some(started?)),
        }
    }

    /// A child lives in its root's process.
    async fn open_child(&self, name: &str) -> Result<Option<Client>> {
        if !self.has(name).await? {
            let why = "there is no such pod, and only children have a `/` in their name";
            return Err(Failure::usage(format!("`{name}`: {why}")));
        }
        let (root, open) = (belay::root_of(name), Method::Open { pod: name.into() });
        Box::pin(self.put_to_work(root, &Options::default(), &open)).await?;
        self.connect(name).await
    }

    /// Sends a method that needs the pod at work, starting it if it is stopped.
    pub async fn put_to_work(&self, name: &str, flags: &Options, method: &Method) -> Result<Done> {
        self.pod(name).await?;
        for _ in 0..TRIES {
            let mut client = self.start(name, flags).await?;
            match client.request(method).await {
                Err(error) if error.kind() == ErrorKind::Stopped => client.closed().await,
                done => return Ok(done?),
            }
        }
        Err(keeps_stopping(name))
    }

    pub async fn resume(&self, name: &str, flags: &Options) -> Result {
        self.pod(name).await?;
        let does_more = self.connect(name).await?.is_none() || !flags.patch().is_empty();
        match self.start(name, flags).await?.request(&Method::Resume {}).await {
            // It is not paused, so starting it, or changing its settings, was all there was to do.
            Err(error) if error.kind() == ErrorKind::WrongState && does_more => Ok(()),
            resumed => Ok(resumed.map(drop)?),
        }
    }

    /// Sends a method that starts no work. A stopped pod takes it, and stays stopped.
    pub async fn tell(&self, name: &str, method: Method) -> Result {
        let up = async |client: &mut Client| client.request(&method).await.map(drop);
        let stopped = async |pod: &PodHandle| pod.request(method.clone()).await.map(drop);
        self.reach(name, &Options::default(), up, stopped).await
    }

    /// Changes the pod's settings, up or stopped.
    pub async fn configure(&self, name: &str, flags: &Options) -> Result {
        self.check_for_secrets(flags)?;
        let method = Method::Configure(flags.patch());
        let up = async |client: &mut Client| client.request(&method).await.map(drop);
        self.reach(name, flags, up, async |_| Ok(())).await
    }

    /// The pod's status, up or stopped.
    pub async fn status(&self, name: &str) -> Result<Status> {
        let stopped = async |pod: &PodHandle| pod.shutdown().await.map(|()| pod.status());
        self.reach(name, &Options::default(), Client::status, stopped).await
    }

    /// Does `up` with the pod's host, or else `stopped` with the pod opened here with `flags`.
    async fn reach<T>(
        &self,
        name: &str,
        flags: &Options,
        up: impl AsyncFn(&mut Client) -> Result<T, belay::Error>,
        stopped: impl AsyncFnOnce(&PodHandle) -> Result<T, belay::Error>,
    ) -> Result<T> {
        self.pod(name).await?;
        for _ in 0..TRIES {
            match self.claim(name).await? {
                Claim::Theirs(mut client) => match up(&mut client).await {
                    Err(error) if has_gone(&error) => client.closed().await,
                    done => return Ok(done?),
                },
                Claim::Ours(_lock) => {
                    let pod = self.open_for_upkeep(name, flags).await?;
                    let done = stopped(&pod).await;
                    pod.shutdown().await?;
                    return Ok(done?);
                }
            }
        }
        Err(keeps_stopping(name))
    }

    /// Opens a stopped pod with no tools and no socket, to change its records. Hold its lock.
    async fn open_for_upkeep(&self, name: &str, flags: &Options) -> Result<PodHandle> {
        let remembered = self.remembered(name).await?.unwrap_or_default();
        Setup::check_flags(name, &flags.patch())?;
        let setup = Setup::new(&self.home, &remembered, flags, Purpose::Upkeep)?;
        Ok(setup.builder(self, name).expecting_input().spawn().await?)
    }

    /// Makes the pod `new` from the turns of `name` up to `turn`.
    pub async fn fork(&self, name: &str, new: &str, turn: Option<u64>) -> Result {
        let pod = self.pod(name).await?;
        if belay::parent_of(new).is_some() {
            return Err(Failure::usage(format!(
                "`{new}`: only a pod's children have a `/` in their name"
            )));
        }
        let Claim::Ours(lock) = self.claim(new).await? else {
            return Err(Failure::usage(format!("there is a pod named `{new}` already")));
        };
        let forked = pod.fork(new, turn).await;
        if self.pod(new).await.is_err() {
            let _ = std::fs::remove_dir_all(lock.path());
        }
        Ok(forked?)
    }

    /// Shuts the pod down if it is up, and returns once its host has let go of it.
    pub async fn stop(&self, name: &str) -> Result<belay::RuntimeDir> {
        for _ in 0..TRIES {
            match self.claim(name).await? {
                Claim::Ours(lock) => return Ok(lock),
                Claim::Theirs(mut client) => match client.request(&Method::Shutdown {}).await {
                    Err(error) if !has_gone(&error) => return Err(error.into()),
                    _ => client.closed().await,
                },
            }
        }
        Err(Failure::failed(format!("`{name}` is started again each time that it stops")))
    }
}

fn keeps_stopping(name: &str) -> Failure {
    Failure::failed(format!("`{name}` stops each time that it is reached"))
}
