//! Parents and children.

use std::time::{Duration, SystemTime};

use belay::model::scripted::{Script, Step};
use belay::{
    Builder, Caps, Children, Cx, ErrorKind, EventKind, Limits, Method, NewChild, Pod, PodContext,
    PodHandle, Reason, State, Tool, tool,
};
use serde_json::json;

use crate::disk::Disk;
use crate::support::*;

/// A prompt is a script: `spawn a=hang x` starts the child `a` with the prompt `hang x`, and any
/// other first word names a tool. `;` joins calls.
fn obedient() -> Script {
    Script::from_fn(|request| {
        let mut said = lines(request).into_iter().rev();
        let last = said.find(|line| !line.contains("sets it going")).unwrap();
        let calls = last.split(';').filter_map(|call| call.split_once(' '));
        match last.starts_with(['=', '!']) || !last.contains(' ') {
            true => Step::text(format!("after {last}")),
            false => calls.fold(Step::default(), |step, (tool, tag)| step.then(tool, tag, 5000)),
        }
    })
}

fn family_tools(pod: &PodContext) -> Vec<belay::AnyTool> {
    let (children, to_stop) = (pod.children(), pod.children());
    let spawn = move |Work { tag, .. }, cx: Cx| {
        let children = children.clone();
        async move {
            let (name, task) = tag.split_once('=').unwrap();
            let new = NewChild { name: name.into(), task: task.into(), ..NewChild::default() };
            children.spawn(&cx, new).await
        }
    };
    let stop = move |Work { tag, .. }| {
        let children: Children = to_stop.clone();
        async move { Ok(children.stop(&tag).await?) }
    };
    vec![Tool::cooperative("spawn", "", spawn).into(), tool("stop", "", stop).into()]
}

fn with_children(pod: Builder, log: &Log, script: &Script, caps: Caps) -> Builder {
    let (log, model) = (log.clone(), script.model());
    pod.tools(family_tools).children(caps, move |_, _| {
        std::future::ready(Ok(log.pod(model.clone(), Disk::default()).tools(family_tools)))
    })
}

async fn tree(caps: Caps) -> Rig {
    let script = obedient();
    let model = script.clone();
    Rig::start(script.model(), script, move |pod, log| with_children(pod, log, &model, caps)).await
}

async fn state_of(root: &PodHandle, name: &str) -> State {
    root.descendant(name).await.unwrap().status().summary.status
}

async fn notices(rig: &Rig) -> Vec<String> {
    let notice = |event| match event {
        EventKind::Notification { text, .. } => Some(text),
        _ => None,
    };
    rig.recorded().await.into_iter().filter_map(notice).collect()
}

#[tokio::test(start_paused = true)]
async fn a_waiting_parent_makes_no_request_and_is_woken_once() {
    let rig = tree(Caps::default()).await;
    rig.turn("spawn a=work x").await;
    rig.log.has("x").await;
    let status = rig.status();
    assert_eq!((status.quiet, status.summary.waiting_on.as_deref()), (false, Some("pod p/a")));
    soon(rig.quiet()).await;
    a_day().await;
    assert_eq!(rig.script.request_count(), 5);
    assert_eq!(
        notices(&rig).await,
        ["The pod p/a finished its turn, and answered:\nafter = did x"]
    );
}

#[tokio::test(start_paused = true)]
async fn resume_lifts_only_the_pauses_that_the_pod_caused() {
    let rig = tree(Caps::default()).await;
    rig.turn("spawn a=spawn g=hang g;spawn b=spawn g=hang h").await;
    settle().await;
    rig.descendant("p/a").await.unwrap().pause().await.unwrap();
    rig.pause().await.unwrap();
    assert!(rig.status().quiet);
    rig.resume().await.unwrap();
    soon(rig.quiet()).await;
    assert_eq!(state_of(&rig, "p/a/g").await, State::Paused);
    assert_eq!(state_of(&rig, "p/b/g").await, State::Idle);
    assert_eq!(rig.resume().await.unwrap_err().kind(), ErrorKind::WrongState);

    rig.descendant("p/a").await.unwrap().resume().await.unwrap();
    soon(rig.quiet()).await;
    assert_eq!(state_of(&rig, "p/a/g").await, State::Idle);
}

#[tokio::test(start_paused = true)]
async fn a_resume_that_overtakes_a_childs_pause_still_continues_it() {
    let rig = tree(Caps::default()).await;
    rig.turn("spawn a=cling x").await;
    rig.log.has("x").await;
    drop(rig.submit(Method::Pause { gentle: false }).await);
    rig.resume().await.unwrap();
    soon(rig.quiet()).await;
    assert_has(&notices(&rig).await[0], "finished its turn");
}

#[tokio::test(start_paused = true)]
async fn a_new_prompt_leaves_children_paused_and_says_so() {
    let rig = tree(Caps::default()).await;
    rig.turn("spawn a=hang x").await;
    rig.log.has("x").await;
    rig.pause().await.unwrap();
    rig.turn("hello").await;
    assert_eq!(state_of(&rig, "p/a").await, State::Paused);
    assert_has(rig.sent().pop().unwrap(), "p/a is paused");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_waits_for_the_subtree_and_a_second_ends_its_grace() {
    let rig = tree(Caps::default()).await;
    rig.turn("spawn a=spawn g=cling x").await;
    rig.log.has("x").await;
    settle().await;
    let (began, requests) = (tokio::time::Instant::now(), rig.script.request_count());
    let (first, second) = tokio::join!(rig.cancel(), rig.cancel());
    first.and(second).unwrap();
    assert!(rig.status().quiet && began.elapsed() < GRACE);
    a_day().await;
    assert_eq!(rig.script.request_count(), requests);
    assert_has(&rig.inbox()[0], "p/a was cancelled");

    // Later work wakes it again.
    finish(&rig.descendant("p/a").await.unwrap(), "hello").await;
    soon(rig.quiet()).await;
    assert!(rig.inbox().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_cancelled_alone_wakes_its_parent() {
    let rig = tree(Caps::default()).await;
    rig.turn("spawn a=hang x").await;
    rig.log.has("x").await;
    rig.descendant("p/a").await.unwrap().cancel().await.unwrap();
    soon(rig.quiet()).await;
    assert_has(&notices(&rig).await[0], "was cancelled");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_of_a_root_alone_reaches_its_children_when_they_reopen() {
    let mut rig = tree(Caps::default()).await;
    rig.turn("spawn a=hang x").await;
    rig.log.has("x").await;
    rig.shutdown().await.unwrap();
    let alone = rig.log.pod(rig.script.model(), rig.disk.clone()).spawn().await.unwrap();
    alone.cancel().await.unwrap();
    alone.shutdown().await.unwrap();

    let requests = rig.script.request_count();
    rig.reopen().await;
    a_day().await;
    assert_eq!(state_of(&rig, "p/a").await, State::Idle);
    assert_eq!(rig.script.request_count(), requests);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_interrupts_the_children_of_an_idle_root() {
    let rig = tree(Caps::default()).await;
    let deadline = Some(SystemTime::now() + Duration::from_secs(60));
    rig.set_limits(Limits { deadline, ..Limits::default() }).await.unwrap();
    rig.turn("spawn a=cling x").await;
    assert_eq!(soon(rig.quiet()).await.summary.paused_by, Some(Reason::Limit));
    assert_eq!(state_of(&rig, "p/a").await, State::Paused);
}

#[tokio::test(start_paused = true)]
async fn a_raised_limit_and_one_resume_continue_the_tree() {
    let mut rig = tree(Caps::default()).await;
    rig.set_limits(Limits { max_steps: Some(4), ..Limits::default() }).await.unwrap();
    rig.turn("spawn a=work x;spawn b=work y").await;
    assert_eq!(soon(rig.quiet()).await.summary.paused_by, Some(Reason::Limit));
    assert_eq!(rig.script.request_count(), 4);

    rig.restart().await;
    assert_eq!(rig.resume().await.unwrap_err().kind(), ErrorKind::Limit);
    rig.set_limits(Limits::default()).await.unwrap();
    rig.resumed().await;
    assert_eq!(notices(&rig).await.iter().filter(|it| it.contains("finished")).count(), 2);
    assert_eq!(rig.status().summary.tree_spend.steps, rig.script.request_count() as u64);
}

#[tokio::test(start_paused = true)]
async fn an_idle_pod_gives_up_its_slot_and_keeps_its_spend_on_the_budget() {
    let rig = tree(Caps { pods: 2, ..Caps::default() }).await;
    rig.turn("spawn a=hello;spawn b=hello").await;
    soon(rig.quiet()).await;
    rig.turn("spawn c=spawn g=hello").await;
    let status = soon(rig.quiet()).await;
    assert_eq!(Vec::from_iter(status.children.iter().map(|child| &*child.name)), ["p/c"]);
    assert_eq!(status.summary.tree_spend.steps, rig.script.request_count() as u64);
    assert!(notices(&rig).await.iter().all(|notice| notice.contains("finished")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_that_stops_just_as_it_is_stopped_hangs_nobody() {
    const RACES: u64 = 10_000;
    let model = Script::from_fn(|_| ok()).unrecorded().model();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..RACES / 100 {
        let (child_model, (send, mut context)) = (model.clone(), tokio::sync::mpsc::channel(1));
        let script = Script::new([Step::call("spawn", json!({"tag": "a=hello"})), Step::stall()]);
        let root = Pod::builder("p", script.model())
            .tools(move |pod| send.try_send(pod.children()).map(|()| family_tools(pod)).unwrap())
            .children(Caps::default(), move |_, _| {
                std::future::ready(Ok(Pod::builder("", child_model.clone())))
            });
        let (root, children) = (root.spawn().await.unwrap(), context.recv().await.unwrap());
        let mut events = root.events();
        root.run("go").await.unwrap();
        script.requested(2).await;
        for _ in 0..100 {
            let (child, children) = (root.descendant("p/a").await.unwrap(), children.clone());
            let delays = [random.u8(..4), random.u8(..4)].map(async |turns| {
                for _ in 0..turns {
                    tokio::task::yield_now().await;
                }
            });
            let [first, second] = delays;
            let own = tokio::spawn(async move { (first.await, child.shutdown().await).1 });
            let told = tokio::spawn(async move { (second.await, children.stop("a").await).1 });
            soon(own).await.unwrap().unwrap();
            soon(told).await.unwrap().unwrap();
            assert!(root.status().children.is_empty());
        }
        root.shutdown().await.unwrap();
        let mut ends = 0;
        while let Some(event) = events.next().await {
            let event = event.unwrap().kind;
            ends += usize::from(matches!(
                event,
                EventKind::PodEvent { event: belay::PodEvent::ShutDown, .. }
            ));
        }
        assert_eq!(ends, 100);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_above_a_paused_one_keeps_its_slot_and_is_told_of_it() {
    let rig = tree(Caps { children: 2, ..Caps::default() }).await;
    rig.turn("spawn a=spawn g=hang x;spawn b=hello").await;
    settle().await;
    rig.pause().await.unwrap();
    rig.turn("spawn c=hang y").await;
    let open = Vec::from_iter(rig.status().children.into_iter().map(|child| child.name));
    assert_eq!(open, ["p/a", "p/c"]);
    assert!(notices(&rig).await.iter().any(|notice| notice.contains("p/a is paused")));

    finish(&rig.descendant("p/a").await.unwrap(), "hello").await;
    let requests = rig.script.requests();
    assert!(requests.iter().flat_map(lines).any(|line| line.contains("p/a/g is paused")));
}

#[tokio::test(start_paused = true)]
async fn a_child_that_cannot_be_reopened_is_reported_also_to_a_running_parent() {
    let rig = tree(Caps::default()).await;
    rig.turn("spawn a=hang x").await;
    rig.log.has("x").await;
    rig.shutdown().await.unwrap();
    let failing = |_, _| async {
        tokio::time::sleep(GRACE).await;
        anyhow::bail!("no key")
    };
    let root = rig.log.pod(rig.script.model(), rig.disk.clone()).children(Caps::default(), failing);
    finish(&root.spawn().await.unwrap(), "work y").await;
    assert!(
        notices(&rig).await.iter().any(|notice| notice.contains("could not be started: no key"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_pause_that_follows_a_cancel_closely_still_holds_a_child() {
    let rig = tree(Caps::default()).await;
    rig.turn("spawn a=cling x").await;
    rig.log.has("x").await;
    drop(rig.submit(Method::Cancel { turn: None, call: None }).await);
    rig.pause().await.unwrap();
    assert_eq!(state_of(&rig, "p/a").await, State::Paused);
    rig.resume().await.unwrap();
    assert_eq!(state_of(&rig, "p/a").await, State::Idle);
}
