//! Whatever lines a client sends, each request gets a reply, the pod stops, and it opens again.
#![no_main]

use std::time::Duration;

use belay::journal::Memory;
use belay::model::scripted::{Script, Step};
use belay::rpc::{self, Message, Reader};
use belay::{Method, Pod, PodHandle};
use serde_json::json;
use tokio::time::timeout;

async fn open(journal: &Memory) -> PodHandle {
    let model = Script::from_fn(|_| Step::text("a").and_wait(Duration::from_secs(1))).model();
    let pod = Pod::builder("p", model.clone()).on_configure(move |_| Ok(model.clone()));
    pod.journal(journal.clone()).spawn().await.unwrap()
}

async fn serve(lines: &[u8]) {
    let (mut reader, mut methods) = (Reader::new(lines), Vec::new());
    while let Some(message) = reader.next().await.unwrap() {
        match message {
            Message::Request { method, params, .. } => {
                let request = json!({"method": method, "params": params});
                methods.extend(serde_json::from_value::<Method>(request).ok());
            }
            Message::Broken { id, fault } => {
                let line = rpc::response(&id, Err::<(), _>(fault));
                let read = Reader::new(line.as_bytes()).next().await.unwrap();
                assert!(matches!(read, Some(Message::Response { result: Err(_), .. })));
            }
            Message::Response { .. } => {}
        }
    }
    if methods.is_empty() {
        return;
    }
    let (journal, mut replies) = (Memory::default(), Vec::new());
    let pod = open(&journal).await;
    for method in methods {
        replies.push(pod.submit(method).await);
        tokio::time::sleep(Duration::from_millis(400)).await;
    }
    let _ = pod.shutdown().await;
    pod.stopped().await.unwrap();
    for reply in replies {
        let _ = reply.await;
    }
    open(&journal).await.shutdown().await.unwrap();
}

libfuzzer_sys::fuzz_target!(|lines: &[u8]| {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime
        .unwrap()
        .block_on(async { timeout(Duration::from_hours(24), serve(lines)).await })
        .unwrap();
});
