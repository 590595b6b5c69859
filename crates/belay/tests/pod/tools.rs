//! What can be said of a tool: its claims, its timeout, and when it is on offer.

use std::future::ready;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use belay::model::scripted::Step;
use belay::{Claim, Cx, Outcome, Pod, Reason, Tool, tool};
use tokio::time::sleep;

use crate::disk::{Disk, Health};
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn calls_that_claim_one_file_run_in_order_and_others_beside_them() {
    let calls = [("a", 30), ("a", 10), ("b", 20)];
    let reply =
        calls.into_iter().fold(Step::default(), |step, (tag, ms)| step.then("save", tag, ms));
    let rig = Rig::with([reply, ok()], |pod, log| {
        let log = log.clone();
        let save = tool("save", "Saves", move |Work { tag, ms }| {
            let log = log.clone();
            async move {
                sleep(Duration::from_millis(ms)).await;
                log.add(format!("{tag} {ms}"));
                Ok(())
            }
        });
        pod.tool(save.claims(|work| Claim::Write(work.tag.as_str().into())))
    })
    .await;
    rig.turn("go").await;
    assert_eq!(rig.log.all(), ["b 20", "a 30", "a 10"]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_interrupts_its_call_alone_and_the_turn_goes_on() {
    let rig = Rig::with([call("slow", "a").then("work", "b", 9000), ok()], |pod, _| {
        let slow = Tool::cooperative("slow", "Is slow", async |_: Work, cx: Cx| {
            cx.commit()?;
            cx.output("half");
            Err::<(), _>(cx.until_interrupted().await.into())
        });
        pod.tool(slow.timeout(Duration::from_secs(3)))
    })
    .await;
    assert_eq!(rig.turn("go").await.reason, Reason::Finished);
    assert_eq!(rig.outcomes().await, [Outcome::Interrupted, Outcome::Ok]);
    assert_has(&rig.sent()[2], "timed out after 3s");
    assert_has(&rig.sent()[2], "half");
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_comes_late_is_on_offer_from_the_next_request() {
    let context = Arc::new(OnceLock::new());
    let kept = context.clone();
    let rig = Rig::with([ok(), call("late", "a"), ok()], move |pod, _| {
        let kept = kept.clone();
        pod.tools(move |pod| {
            kept.set(pod.clone()).unwrap();
            Vec::new()
        })
    })
    .await;
    rig.turn("one").await;
    let late = |name| vec![tool(name, "Is late", async |_: Work| Ok("here")).into()];
    assert_has(context.get().unwrap().set_tools("more", late("work")).unwrap_err(), "two tools");
    context.get().unwrap().set_tools("more", late("late")).unwrap();
    rig.turn("two").await;
    let offered = rig.script.requests().into_iter().map(|request| request.tools().len());
    assert_eq!(Vec::from_iter(offered), [4, 5, 5]);
    assert_eq!(rig.sent(), ["one", "< ok", "two", "< [late]", "= here"]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_fails_to_start_drops_its_tools() {
    let (disk, owned) = (Disk::default(), Arc::new(()));
    disk.set(Health::Full);
    let held = owned.clone();
    let pod = Pod::builder(NAME, agreeable().model()).journal(disk).tools(|pod| {
        let held = (pod.clone(), held);
        vec![tool("name", "", move |_: Work| ready(Ok(held.clone().0.name().to_owned()))).into()]
    });
    assert_has(pod.spawn().await.unwrap_err(), "the disk is full");
    assert_eq!(Arc::strong_count(&owned), 1);
}
