use belay::model::scripted::Step;
use belay::{EventKind, Outcome};
use belay_tools::{Approve, Rights};
use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{program, rig, rig_with, server, tool_names};
use crate::support::{PIXEL, Rig, assert_has};

pub fn trials() -> Vec<Trial> {
    trials![
        every_page_of_tools_is_offered_in_a_form_that_providers_take,
        results_errors_and_images_reach_the_model,
        a_cancel_or_a_timeout_reaches_the_server,
        a_server_with_no_initialize_works,
        http_sends_headers_and_cancels,
        a_refused_token_is_explained_and_not_shown,
        calls_follow_the_pods_rights,
        a_question_outlives_a_restart,
    ]
}

async fn every_page_of_tools_is_offered_in_a_form_that_providers_take() {
    let mut rig = rig_with(json!({"my server!": program("plain")}), |mcp| mcp).await;
    let (names, mut answers) = (tool_names(&mut rig).await, Vec::new());
    assert_eq!(names.len(), 13);
    for name in names {
        let is_legal = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        assert!(is_legal && name.len() <= 64, "{name}");
        if name.starts_with("my_server__a_b") {
            answers.push(rig.ok(&name, json!({})).await);
        }
    }
    assert_eq!(answers, ["a.b", "a/b", "a_b"]);
    let request = rig.request().await;
    let either = request.tools().iter().find(|tool| tool.name.ends_with("either")).unwrap();
    let properties = json!({"ids": {"type": "array", "items": {}}, "name": {"type": "string"}});
    assert_eq!(either.parameters, json!({"type": "object", "properties": properties}));
}

async fn results_errors_and_images_reach_the_model() {
    let mut rig = rig(program("plain")).await;
    assert_has(rig.error("s__fail", json!({})).await, "no luck");
    assert_has(rig.error("s__refuse", json!({})).await, "MCP error -32602: bad argument");
    assert_has(rig.error("s__look", json!({"flood": true})).await, "exceed");
    // `echo` gives its arguments as its result.
    let structured = json!({"content": [], "structuredContent": {"n": 1}});
    assert_eq!(rig.ok("s__echo", structured).await, r#"{"n":1}"#);
    let image = |data| json!({"type": "image", "mimeType": "image/png", "data": data});
    let images = json!({"content": [image(PIXEL), image("?")]});
    assert_has(rig.ok("s__echo", images).await, "not valid base64");
    assert_eq!(rig.images().await, 1);

    let long = "x".repeat(200_000);
    let cut = rig.ok("s__echo", json!({"content": [{"type": "text", "text": long}]})).await;
    let path = cut.rsplit_once("is in ").unwrap().1.trim_end_matches(".]");
    assert!(cut.len() < 52 << 10 && rig.get(path) == long);
    // The oldest files make room for new ones.
    let (long, kept) = (&long[..60_000], 2 * belay::MAX_JOBS);
    for _ in 0..kept {
        rig.ok("s__echo", json!({"content": [{"type": "text", "text": long}]})).await;
    }
    let folder = std::path::Path::new(path).parent().unwrap();
    assert_eq!(folder.read_dir().unwrap().count(), kept);
}

async fn cancel_slow_call(rig: &mut Rig) {
    rig.begin(Step::call("s__slow", json!({}))).await;
    let progress = rig.until(|event| match event {
        EventKind::ToolOutput { text, .. } => Some(text),
        _ => None,
    });
    assert_eq!(progress.await, "[1/2] half\n");
    rig.pod.cancel().await.unwrap();
    assert_eq!(rig.results().await[0].0, Outcome::Interrupted);
}

#[track_caller]
fn assert_cancelled(heard: &[Value]) {
    let call = heard.iter().find(|message| message["params"]["name"] == "slow").unwrap();
    let cancel = heard.iter().find(|message| message["method"] == "notifications/cancelled");
    assert_eq!(cancel.unwrap()["params"]["requestId"], call["id"]);
}

async fn a_cancel_or_a_timeout_reaches_the_server() {
    for by_timeout in [false, true] {
        let mut entry = program("plain");
        entry["timeout_s"] = if by_timeout { 2 } else { 600 }.into();
        let mut rig = rig(entry).await;
        if by_timeout {
            assert_has(rig.call("s__slow", json!({})).await.1, "timed out");
        } else {
            cancel_slow_call(&mut rig).await;
        }
        // The late reply comes before this one.
        assert_eq!(rig.ok("s__look", json!({})).await, "look");
        let log = rig.get("log");
        assert_cancelled(&Vec::from_iter(log.lines().map(|line| line.parse().unwrap())));
        assert_eq!(rig.alerts, [""; 0]);
    }
}

async fn a_server_with_no_initialize_works() {
    assert_eq!(rig(program("modern")).await.ok("s__look", json!({})).await, "look");
}

async fn http_sends_headers_and_cancels() {
    let (port, requests) = server::over_http("Bearer open-sesame");
    let headers = json!({"Authorization": "Bearer ${BELAY_TEST_UNSET:-open-sesame}"});
    let mut rig =
        rig(json!({"url": format!("http://127.0.0.1:{port}/mcp"), "headers": headers})).await;
    assert_eq!(rig.ok("s__look", json!({})).await, "look");
    cancel_slow_call(&mut rig).await;
    let is_cancel = |message: &Value| message["method"] == "notifications/cancelled";
    assert_cancelled(&requests.clone().wait_for(|all| all.iter().any(is_cancel)).await.unwrap());
    assert_eq!(rig.ok("s__look", json!({})).await, "look");
}

async fn a_refused_token_is_explained_and_not_shown() {
    let (port, _) = server::over_http("open-sesame");
    let mut rig =
        rig(json!({"url": format!("http://127.0.0.1:{port}/mcp/?key=wrong-secret")})).await;
    assert_eq!(tool_names(&mut rig).await, [""; 0]);
    assert_has(&rig.alerts[0], "wants a token");
    assert!(!rig.alerts[0].contains("wrong-secret"));
}

async fn with_rights(rights: Rights) -> Rig {
    rig_with(json!({"s": program("plain")}), move |mcp| {
        let rights = rights.clone();
        mcp.rights(move |_| rights.clone())
    })
    .await
}

async fn calls_follow_the_pods_rights() {
    let (auto, rule) = (Rights::new("."), |rule: &str| vec![rule.to_owned()]);
    let all = Rights { approve: Approve::All, ..auto.clone() };
    for (rights, tool, outcome) in [
        (auto.clone(), "s__look", Some(Outcome::Ok)),
        (auto.clone(), "s__a_b", None),
        (Rights { approve: Approve::Ask, ..auto.clone() }, "s__look", None),
        (Rights { allow: rule("s__"), ..auto.clone() }, "s__a_b", Some(Outcome::Ok)),
        (Rights { allow: rule("s__a"), ..auto }, "s__a_b", None),
        (Rights { deny: rule("s__look"), ..all.clone() }, "s__look", Some(Outcome::Denied)),
        (Rights { read_only: true, ..all.clone() }, "s__a_b", Some(Outcome::Denied)),
        (all, "s__a_b", Some(Outcome::Ok)),
    ] {
        let mut rig = with_rights(rights).await;
        if let Some(outcome) = outcome {
            rig.ends(outcome, tool, json!({})).await;
        } else {
            rig.begin(Step::call(tool, json!({}))).await;
            rig.question().await;
        }
        assert_eq!(rig.get("log").contains("tools/call"), outcome == Some(Outcome::Ok));
        rig.stop().await;
    }
}

async fn a_question_outlives_a_restart() {
    let mut rig = with_rights(Rights::new(".")).await;
    rig.begin(Step::call("s__a_b", json!({}))).await;
    let id = rig.question().await;
    rig.restart().await;
    rig.pod.approve(id).await.unwrap();
    rig.pod.resume().await.unwrap();
    assert_eq!(rig.results().await, [(Outcome::Ok, "a_b".into())]);
}
