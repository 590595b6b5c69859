//! The smallest agent: one pod, one typed tool, one turn.

use anyhow::ensure;
use belay::model::scripted::{Script, Step};
use belay::{Pod, Result, tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    /// The order's number.
    order: u32,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // This one runs offline. `Model::from_env()?` gives a real one.
    let script = Script::new([
        Step::call("refund", serde_json::json!({"order": 41})),
        Step::text("Order 41 is refunded."),
    ]);
    let pod = Pod::builder("support", script.model())
        .system("You help the customers of a shop.")
        .tool(tool("refund", "Refund an order", |Refund { order }| async move {
            println!("refunding order {order}");
            Ok("refunded")
        }))
        .spawn()
        .await?;

    let ending = pod.run("Refund order 41").await?.await?;
    println!("{}", ending.answer);
    ensure!(ending.answer == "Order 41 is refunded.");
    Ok(pod.shutdown().await?)
}
