//! A PostgreSQL and a Temporal of the test's own, on loopback. Both programs must be on `PATH`.

use std::fs::File;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use belay_temporal::temporal::{ClientOptions, ConnectionOptions};
use belay_temporal::{Cluster, Postgres};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

/// Only a hang lasts this long.
pub const PATIENCE: Duration = Duration::from_secs(120);
/// PostgreSQL will not run as root.
const NOBODY: u32 = 65534;

pub struct Server {
    port: u16,
    command: Command,
    /// What it prints once it has started. Temporal answers before that, and may yet fail.
    ready: &'static str,
    /// Ends it with no chance to tidy up.
    crash: Signal,
    child: Option<Child>,
    dir: TempDir,
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn program(name: &str, dir: &Path, args: &str) -> Command {
    let mut command = Command::new(name);
    command.args(args.split(' ')).current_dir(dir).env_clear().stdin(Stdio::null());
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", dir);
    if geteuid().is_root() {
        std::os::unix::fs::chown(dir, Some(NOBODY), None).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

impl Server {
    pub fn postgres() -> Self {
        let (dir, port) = (TempDir::new().unwrap(), free_port());
        let args = "-D data -U belay -A trust -E UTF8 --no-locale --no-sync";
        let made = program("initdb", dir.path(), args).output().expect("initdb is not on PATH");
        assert!(made.status.success(), "{made:?}");
        let args = format!("-D data -h 127.0.0.1 -p {port} -c unix_socket_directories=");
        let command = program("postgres", dir.path(), &args);
        let ready = "ready to accept connections";
        Self { port, command, ready, crash: Signal::QUIT, child: None, dir }.started()
    }

    pub fn temporal() -> Self {
        let (dir, port) = (TempDir::new().unwrap(), free_port());
        let args = format!(
            "server start-dev --ip 127.0.0.1 --port {port} --headless --db-filename temporal.db \
             --sqlite-pragma journal_mode=WAL --sqlite-pragma synchronous=NORMAL"
        );
        let command = program("temporal", dir.path(), &args);
        let ready = "Metrics:";
        Self { port, command, ready, crash: Signal::KILL, child: None, dir }.started()
    }

    fn started(mut self) -> Self {
        self.start();
        self
    }

    pub fn start(&mut self) {
        let path = self.dir.path().join("log");
        let log = File::create(&path).unwrap();
        let child = self.command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let (child, began) = (self.child.insert(child.expect("it is not on PATH")), Instant::now());
        let printed = || std::fs::read_to_string(&path).unwrap();
        while !printed().contains(self.ready) {
            let is_starting = child.try_wait().unwrap().is_none() && began.elapsed() < PATIENCE;
            assert!(is_starting, "{}", printed());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn crash(&mut self) {
        if let Some(mut child) = self.child.take()
            && child.try_wait().unwrap().is_none()
        {
            kill_process(Pid::from_child(&child), self.crash).unwrap();
            child.wait().unwrap();
        }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// For a PostgreSQL.
    pub fn url(&self) -> String {
        format!("postgres://belay:hunter2@{}/postgres", self.address())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}

pub struct Servers {
    pub postgres: Server,
    pub temporal: Server,
}

impl Servers {
    pub fn start() -> Self {
        Self { postgres: Server::postgres(), temporal: Server::temporal() }
    }

    pub async fn cluster(&self) -> Cluster {
        connect(&self.postgres.url(), &self.temporal.address()).await
    }
}

pub async fn connect(postgres: &str, temporal: &str) -> Cluster {
    let temporal = format!("http://{temporal}").parse::<url::Url>().unwrap();
    let (connection, client) = (ConnectionOptions::new(temporal), ClientOptions::new("default"));
    Cluster::new(Postgres::connect(postgres).await.unwrap(), connection.build(), client.build())
}
