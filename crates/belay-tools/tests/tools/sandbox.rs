//! Rights that only an embedder or a parent pod sets, as commands meet them.

use std::sync::{Arc, Mutex};

use belay::call::Keepers;
use belay::model::scripted::{Script, Step};
use belay::{Caps, EventKind};
use belay_tools::{Coding, Rights, Support};
use libtest_mimic::Trial;
use serde_json::json;

use crate::support::{Rig, assert_has};

pub fn trials() -> Vec<Trial> {
    let support = Support::probe(&Keepers::default()).unwrap();
    let is_whole = support.landlock.is_ok() && support.no_namespaces.is_none();
    let trials = trials![
        what_is_delegated_is_read_only_until_it_is_given_back,
        it_writes_only_its_part_of_the_folder,
        writers_are_those_that_can_write_there,
        a_folder_inside_a_hidden_one_stays_hidden,
        a_link_in_place_of_a_folder_gives_a_child_nothing,
    ];
    trials.into_iter().map(|trial| trial.with_ignored_flag(!is_whole)).collect()
}

struct Pod {
    rig: Rig,
    coding: Coding,
    rights: Arc<Mutex<Rights>>,
    /// The model of its child, which runs `look.sh`.
    child: Script,
}

impl Pod {
    async fn new() -> Self {
        let rights = Arc::new(Mutex::new(Rights::new("/")));
        let shared = rights.clone();
        let coding = Coding::new(move |_| shared.lock().unwrap().clone());
        let look = Step::call("bash", json!({"command": "sh look.sh"}));
        let child = Script::new([look, Step::text("ok")]);
        let (equipped, model) = (coding.clone(), child.model());
        let rig = Rig::with(move |pod, _| {
            let (coding, model) = (equipped.clone(), model.clone());
            equipped.install(pod).children(Caps::default(), move |_, child| {
                std::future::ready(Ok(
                    coding.install(belay::Pod::builder(child.name, model.clone()))
                ))
            })
        })
        .await;
        *rights.lock().unwrap() = Rights::new(&rig.folder);
        for file in ["a/deep/x", "b/x", "x"] {
            rig.put(file, "old");
        }
        Self { rig, coding, rights, child }
    }

    fn change(&self, change: impl FnOnce(&mut Rights)) {
        change(&mut self.rights.lock().unwrap());
    }

    async fn can(&mut self, command: &str) {
        self.rig.ok("bash", json!({ "command": command })).await;
    }

    async fn cannot(&mut self, command: &str) -> String {
        self.rig.error("bash", json!({ "command": command })).await
    }

    /// The last message of a new child that has run `command`.
    async fn child_is_told(&mut self, command: &str) -> String {
        self.rig.put("look.sh", command);
        self.rig.begin(Step::call("spawn_pod", json!({"name": "c", "task": "Look."}))).await;
        self.rig.until(|event| matches!(event, EventKind::PodEvent { .. }).then_some(())).await;
        format!("{:?}", self.child.requests()[1].messages().last().unwrap())
    }

    fn writers(&self, path: &str) -> Vec<u64> {
        let checked = self.coding.check_no_writers("p", &[self.rig.folder.join(path)]);
        let why = checked.err().map(|why| why.to_string()).unwrap_or_default();
        (1..=3).filter(|id| why.contains(&format!("job {id} (`sleep 600 &`)"))).collect()
    }
}

async fn what_is_delegated_is_read_only_until_it_is_given_back() {
    let mut pod = Pod::new().await;
    pod.can("touch a/deep/x").await;
    pod.change(|rights| rights.delegated = vec!["a/deep".into(), "x".into()]);
    assert_has(pod.cannot("echo new >a/deep/x").await, "delegated to a child");
    for command in ["mv a c", "mv a/deep a/c", "ln a/deep/x hard", "rm x", "echo new >x"] {
        pod.cannot(command).await;
    }
    pod.can("grep old a/deep/x x && touch new a/new").await;
    // As the child's `edit` does.
    std::fs::rename(pod.rig.put("next", "next"), pod.rig.folder.join("x")).unwrap();
    pod.cannot("echo new >x").await;
    pod.change(|rights| rights.delegated = vec![".".into()]);
    pod.cannot("touch b/x").await;
    pod.change(|rights| rights.delegated.clear());
    pod.can("echo new >a/deep/x && mv a c").await;
    pod.rig.stop().await;
}

async fn it_writes_only_its_part_of_the_folder() {
    let mut pod = Pod::new().await;
    pod.change(|rights| rights.write = vec!["a".into(), "later".into()]);
    pod.can("cat x b/x >a/new").await;
    pod.cannot("touch x").await;
    pod.cannot("touch b/new").await;
    assert_has(pod.cannot("mkdir later").await, "use `write`");
    pod.rig.ok("write", json!({"path": "later/x", "content": ""})).await;
    pod.can("touch later/y").await;
    // Another pod turns its part into a link.
    std::fs::remove_dir_all(pod.rig.folder.join("a")).unwrap();
    std::os::unix::fs::symlink("b", pod.rig.folder.join("a")).unwrap();
    pod.cannot("touch a/new").await;
    pod.change(|rights| rights.write.clear());
    pod.cannot("touch later/z").await;
    pod.can("cat x >$TMPDIR/x").await;
    pod.rig.stop().await;
}

async fn writers_are_those_that_can_write_there() {
    let mut pod = Pod::new().await;
    pod.can("sleep 600 &").await;
    pod.change(|rights| rights.delegated = vec!["a".into()]);
    pod.can("sleep 600 &").await;
    pod.change(|rights| (rights.delegated, rights.write) = (Vec::new(), vec!["a/deep".into()]));
    pod.can("sleep 600 &").await;
    assert_eq!(pod.writers(""), [1, 2, 3]);
    assert_eq!(pod.writers("a"), [1, 3]);
    assert_eq!(pod.writers("a/missing"), [1]);
    assert_eq!(pod.writers("b"), [1, 2]);
    assert_eq!(pod.writers("../elsewhere"), [0; 0]);
    pod.rig.ok("jobs", json!({"action": "stop", "id": 1})).await;
    assert_eq!(pod.writers("a"), [3]);
    pod.rig.stop().await;
}

async fn a_folder_inside_a_hidden_one_stays_hidden() {
    let mut pod = Pod::new().await;
    pod.rig.put("../home/pods/x", "secret");
    pod.rig.put("../more/x", "public");
    pod.change(|rights| {
        rights.hidden = vec!["../home".into(), "a".into()];
        rights.write.extend(["../home/pods", "a/deep", "../more"].map(Into::into));
    });
    for path in ["../home/pods/x", "a/deep/x"] {
        pod.cannot(&format!("cat {path}")).await;
        pod.cannot(&format!("touch {path}")).await;
        let told = pod.rig.ends(belay::Outcome::Denied, "read", json!({ "path": path })).await;
        assert_has(told, "is hidden");
    }
    let told = pod.child_is_told("cat ../home/pods/x ../more/x").await;
    assert!(told.contains("public") && !told.contains("secret"), "{told}");
    pod.rig.stop().await;
}

async fn a_link_in_place_of_a_folder_gives_a_child_nothing() {
    let mut pod = Pod::new().await;
    pod.rig.put("../other/x", "secret");
    pod.rig.put("x", "public");
    pod.change(|rights| rights.write.push("b".into()));
    pod.can("rm -r b && ln -s ../other b").await;
    let told = pod.child_is_told("cat ../other/x x").await;
    assert!(told.contains("public") && !told.contains("secret"), "{told}");
    pod.rig.stop().await;
}
