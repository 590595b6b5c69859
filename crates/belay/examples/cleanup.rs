//! A cooperative tool that undoes its work when it is cancelled, and tells the model so.

use std::time::Duration;

use anyhow::{Context, ensure};
use belay::model::scripted::{Script, Step};
use belay::{Cx, EventKind, Pod, Result, Tool};
use tokio::time::sleep;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Book {
    seat: String,
}

async fn book(Book { seat }: Book, cx: Cx) -> Result<String> {
    // After a cancel this fails, so no seat is ever held for a call that was not wanted.
    cx.commit()?;
    booking_office(&cx, &format!("hold {seat}")).await;

    let payment = sleep(Duration::from_mins(10));
    if cx.interruptible(payment).await.is_err() {
        // The tool is still polled, for the grace period, so its cleanup may await.
        booking_office(&cx, &format!("release {seat}")).await;
        return Ok(format!("Cancelled before payment. {seat} is free again."));
    }
    Ok(format!("{seat} is booked."))
}

/// Stands for a remote service. A call's id is the same on every attempt: an idempotency key.
async fn booking_office(cx: &Cx, request: &str) {
    sleep(Duration::from_millis(5)).await;
    println!("{request} (key {})", cx.id());
    cx.output(request);
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let script = Script::new([Step::call("book", serde_json::json!({"seat": "12A"}))]);
    let book = Tool::cooperative("book", "Book a seat", book);
    let pod = Pod::builder("travel", script.model()).tool(book).spawn().await?;

    let mut events = pod.events();
    pod.run("Book me a window seat").await?;
    loop {
        match events.next().await.context("the pod stopped")??.kind {
            EventKind::ToolOutput { text, .. } if text == "hold 12A" => pod.cancel().await?,
            EventKind::ToolResult { output, .. } => {
                println!("the model is told: {output}");
                ensure!(output.ends_with("12A is free again."));
                return Ok(pod.shutdown().await?);
            }
            _ => {}
        }
    }
}
