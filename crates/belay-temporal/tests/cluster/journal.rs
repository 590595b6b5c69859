//! The journal on PostgreSQL.

use belay::journal::Journal;
use belay::model::scripted::{Script, Step};
use belay::{ErrorKind, Pod};
use belay_temporal::Postgres;
use futures_util::future::join_all;

use crate::servers::Server;
use crate::support::{assert_has, execute};

#[tokio::test]
async fn it_conforms() {
    let server = Server::postgres();
    crate::conformance::check(Postgres::connect(&server.url()).await.unwrap()).await;
}

#[tokio::test]
async fn many_may_set_it_up_at_once_and_a_newer_one_is_refused() {
    let server = Server::postgres();
    let url = server.url();
    for journal in join_all((0..8).map(|_| Postgres::connect(&url))).await {
        journal.unwrap().claim("p").await.unwrap();
    }
    execute(&server, "UPDATE belay.version SET number = 99").await;
    assert_has(Postgres::connect(&url).await.unwrap_err(), "a newer belay");
}

#[tokio::test]
async fn the_host_of_a_removed_pod_cannot_write_to_its_namesake() {
    let server = Server::postgres();
    let journal = Postgres::connect(&server.url()).await.unwrap();
    let open = || Pod::builder("p", Script::new([]).model()).journal(journal.clone()).spawn();
    let old = open().await.unwrap();
    journal.remove("p").await.unwrap();
    assert_eq!(journal.list().await.unwrap(), []);
    assert_eq!(journal.remove("p").await.unwrap_err().kind(), ErrorKind::NotFound);
    let _new = open().await.unwrap();
    assert_eq!(old.notify("stale").await.unwrap_err().kind(), ErrorKind::Owned);
}

#[tokio::test]
async fn what_was_acknowledged_outlasts_a_crash_of_a_server_that_would_not_wait_for_its_disk() {
    let mut server = Server::postgres();
    execute(&server, "ALTER ROLE belay SET synchronous_commit = off").await;
    let journal = Postgres::connect(&server.url()).await.unwrap();
    let script = Script::from_fn(|_| Step::text("ok"));
    let pod = Pod::builder("p", script.model()).journal(journal.clone()).spawn().await.unwrap();
    pod.run("one").await.unwrap().await.unwrap();
    server.crash();
    server.start();
    assert_eq!(journal.head("p").await.unwrap().unwrap().last_seq, pod.status().seq);
    assert_eq!(pod.run("two").await.unwrap().await.unwrap().answer, "ok");
}

#[tokio::test]
async fn a_wrong_url_or_server_is_named_and_the_password_is_not() {
    let mut server = Server::postgres();
    let url = server.url();
    execute(&server, "CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0").await;
    let refused = async |url: &str, cause: &str| {
        let error = Postgres::connect(url).await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    };
    refused("hunter2", "not a PostgreSQL URL").await;
    refused("postgres://", "names no host").await;
    refused(&url.replace("postgres:", "mysql:"), "not a PostgreSQL URL").await;
    refused(&format!("{url}x"), "\"postgresx\" does not exist").await;
    refused(&url.replace("/postgres", "/latin"), "UTF8").await;
    refused(&format!("{url}?sslmode=require"), "TLS").await;
    server.crash();
    refused(&url, &format!("PostgreSQL at {}: Connection refused", server.address())).await;
}
