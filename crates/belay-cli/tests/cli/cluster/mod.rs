//! The commands against `belay worker`, on real servers. `.ci/cluster` installs those.

mod chaos;
mod commands;
#[path = "../../../../belay-temporal/tests/cluster/servers.rs"]
mod servers;

use std::process::Command;

use self::servers::Servers;
use crate::support::{Mock, Ran, Rig, Running};

struct Fleet {
    workers: Vec<Running>,
    rig: Rig,
    servers: Servers,
}

impl Fleet {
    fn new(model: Mock, workers: usize) -> Self {
        let mut fleet =
            Self { workers: Vec::new(), rig: Rig::with(model), servers: Servers::start() };
        fleet.workers = (0..workers).map(|number| fleet.worker(number)).collect();
        fleet
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.rig.command(args);
        command.env("BELAY_CLUSTER", self.servers.postgres.url());
        command.env("TEMPORAL_ADDRESS", self.servers.temporal.address());
        command
    }

    /// It has a home of its own, and does not start in the pods' folder.
    fn worker(&self, number: usize) -> Running {
        let (mut worker, root) = (self.command(&["worker"]), self.rig.root());
        Running::start(worker.current_dir(root).env("BELAY_HOME", root.join(format!("w{number}"))))
    }

    fn spawn(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    fn belay(&self, args: &[&str]) -> Ran {
        self.spawn(args).wait()
    }

    #[track_caller]
    fn ok(&self, args: &[&str]) -> String {
        self.belay(args).exits(0).stdout
    }
}
