//! A PostgreSQL database: connections, and statements that outlast a restart of the server.

mod journal;

use std::error::Error as _;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use belay::{Error, ErrorKind};
use deadpool_postgres::{ClientWrapper, Hook, HookError, Manager, Object, Pool, PoolError};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::time::{sleep, timeout};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Result;

const CONNECTIONS: usize = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a statement waits for a server that is away.
const PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const TRY_AGAIN: Duration = Duration::from_millis(200);

const SILENT: &str = "it does not answer";

/// The schema's version is the number of these that have run. Add to the end; never edit one.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql")];

/// Whatever the server's defaults are: a commit is on disk, and each statement sees the latest.
const SESSION: &str = "
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) type Params<'a> = [&'a (dyn ToSql + Sync)];

/// A journal in PostgreSQL, which any number of pods and machines can share.
#[derive(Clone)]
pub struct Postgres {
    pool: Pool,
    pub(crate) server: Arc<Server>,
}

pub(crate) struct Server {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Postgres {
    /// Connects to `url`, such as `postgres://user:password@host/database`, and creates the schema
    /// `belay` there if need be.
    ///
    /// A server on another machine must speak TLS, with a certificate that the system trusts,
    /// unless the URL says `sslmode=disable`.
    pub async fn connect(url: &str) -> Result<Self> {
        let server = Arc::new(Server::at(url.trim())?);
        let set_up = Hook::async_fn(|client: &mut ClientWrapper, _| {
            Box::pin(async { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
        });
        let pool = Pool::builder(Manager::new(server.config.clone(), server.tls.clone()));
        let pool = pool.max_size(CONNECTIONS).post_create(set_up).build();
        let db = Self { pool: pool.map_err(|error| server.failed(error))?, server };
        let client = timeout(CONNECT_TIMEOUT, db.pool.get()).await;
        let client = client.map_err(|_| db.server.failed(SILENT))?;
        let client = client.map_err(|error| db.server.failed(pool_cause(&error)))?;
        let migrated = timeout(PATIENCE, migrate(client)).await;
        let migrated = migrated.map_err(|_| db.server.failed(SILENT))?;
        migrated.map_err(|error| db.server.failed(format!("{error:#}")))?;
        Ok(db)
    }

    /// Runs a statement that is safe to repeat, again if the connection breaks.
    pub(crate) async fn query(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>> {
        self.persist(sql, params, true).await
    }

    /// As [`query`](Self::query), for a statement that gives one value.
    pub(crate) async fn value<T>(&self, sql: &str, params: &Params<'_>) -> Result<T>
    where
        T: for<'a> tokio_postgres::types::FromSql<'a>,
    {
        let rows = self.query(sql, params).await?;
        Ok(rows.first().ok_or_else(|| self.server.failed("it gave no row"))?.get(0))
    }

    async fn persist(&self, sql: &str, params: &Params<'_>, repeatable: bool) -> Result<Vec<Row>> {
        let mut cause = SILENT.to_owned();
        let tries = async {
            loop {
                match self.pool.get().await {
                    Err(error) => cause = pool_cause(&error),
                    Ok(client) => match run(&client, sql, params).await {
                        Err(error) if repeatable && is_passing(&error) => cause = cause_of(&error),
                        done => return done.map_err(|error| cause_of(&error)),
                    },
                }
                sleep(TRY_AGAIN).await;
            }
        };
        let done = timeout(PATIENCE, tries).await;
        done.unwrap_or(Err(cause)).map_err(|cause| self.server.failed(cause))
    }
}

async fn run(
    client: &Object,
    sql: &str,
    params: &Params<'_>,
) -> Result<Vec<Row>, tokio_postgres::Error> {
    client.query(&client.prepare_cached(sql).await?, params).await
}

/// The connection broke, the server is going down, or it undid the statement to end a deadlock.
fn is_passing(error: &tokio_postgres::Error) -> bool {
    match error.code() {
        Some(state) => ["08", "40", "57P"].iter().any(|class| state.code().starts_with(class)),
        None => error.is_closed() || error.source().is_some_and(|why| why.is::<std::io::Error>()),
    }
}

fn cause_of(error: &tokio_postgres::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}

fn pool_cause(error: &PoolError) -> String {
    match error {
        PoolError::Backend(error) => cause_of(error),
        other => other.to_string(),
    }
}

async fn migrate(client: Object) -> anyhow::Result<()> {
    loop {
        let facts =
            "SELECT to_regclass('belay.version') IS NOT NULL, getdatabaseencoding() = 'UTF8'";
        let facts = client.query_typed(facts, &[]).await?;
        anyhow::ensure!(facts.iter().all(|row| row.get(1)), "its encoding must be UTF8");
        let version = match facts.iter().all(|row| row.get(0)) {
            true => client.query_one("SELECT number FROM belay.version", &[]).await?.try_get(0)?,
            false => 0_i32,
        };
        let known = usize::try_from(version)?;
        anyhow::ensure!(
            known <= MIGRATIONS.len(),
            "a newer belay wrote it (schema {known}): upgrade"
        );
        let Some(migration) = MIGRATIONS.get(known) else { return Ok(()) };
        // One message is one transaction. A rival's makes this one fail, and the version rise.
        let script = format!("{migration}; UPDATE belay.version SET number = {}", known + 1);
        if let Err(error) = client.batch_execute(&script).await {
            let now = client.query_one("SELECT number FROM belay.version", &[]).await;
            anyhow::ensure!(now.is_ok_and(|row| row.get::<_, i32>(0) > version), cause_of(&error));
        }
    }
}

impl Server {
    fn at(url: &str) -> Result<Self> {
        let wrong = |why: String| {
            let example = "such as postgres://user:password@host/database";
            Error::new(ErrorKind::Invalid, format!("not a PostgreSQL URL, {example}: {why}"))
        };
        // The parser's own words may quote the password.
        let mut config: Config = url.parse().map_err(|_| wrong("it cannot be read".into()))?;
        if config.get_hosts().is_empty() {
            return Err(wrong("it names no host".into()));
        }
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_here = config.get_hosts().iter().all(is_this_machine)
                && config.get_hostaddrs().iter().all(|address| address.is_loopback());
            config.ssl_mode(if is_here { SslMode::Disable } else { SslMode::Require });
        }
        config.application_name("belay").connect_timeout(CONNECT_TIMEOUT);
        // So that a server that vanished is noticed, and its successor is tried.
        config.keepalives_idle(CONNECT_TIMEOUT).keepalives_interval(CONNECT_TIMEOUT);
        config.tcp_user_timeout(3 * CONNECT_TIMEOUT);
        let tls = tls(config.get_ssl_mode()).map_err(|error| {
            Error::new(ErrorKind::Storage, format!("cannot set up TLS for PostgreSQL: {error}"))
        })?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    fn failed(&self, cause: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Storage, format!("cannot use {self}: {cause}"))
    }
}

fn is_this_machine(host: &Host) -> bool {
    let Host::Tcp(name) = host else { return true };
    name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

fn tls(mode: SslMode) -> Result<ClientConfig, rustls::Error> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = match mode {
        SslMode::Disable => tls.with_root_certificates(RootCertStore::empty()),
        _ => tls.with_platform_verifier()?,
    };
    Ok(tls.with_no_client_auth())
}

/// Without the password.
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(folder)) => folder.display().to_string(),
            None => String::new(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        write!(f, "PostgreSQL at {host}:{port}")
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.server)
    }
}
