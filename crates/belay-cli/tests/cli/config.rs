//! Where settings and instructions come from, and what is said of bad ones.

use serde_json::json;

use crate::support::{Mock, Ran, Reply, Rig, Running};

/// With none of the rig's settings in the environment, but for `variables`.
fn bare(rig: &Rig, variables: &[(&str, &str)], args: &[&str]) -> Ran {
    let mut command = rig.command(args);
    command.env_remove("BELAY_MODEL").env_remove("BELAY_BASE_URL").env_remove("BELAY_APPROVE");
    Running::start(command.envs(variables.iter().copied())).wait()
}

fn configure(rig: &Rig, more: &str) {
    rig.write(rig.home.join("config.toml"), format!("base-url = '{}'\n{more}", rig.model.url()));
}

fn last_model(rig: &Rig) -> String {
    rig.model.requests().pop().unwrap().body["model"].as_str().unwrap().into()
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_project_which_beats_the_user() {
    let rig = Rig::new([]);
    let model_of = |variables: &[(&str, &str)], flags: &[&str]| {
        bare(&rig, variables, &[&["run", "go"], flags].concat()).exits(0);
        last_model(&rig)
    };
    configure(&rig, "model = 'openai-chat/user'");
    assert_eq!(model_of(&[("BELAY_MODEL", "")], &[]), "user");
    rig.write(".belay/config.toml", "model = 'openai-chat/project'");
    assert_eq!(model_of(&[], &[]), "project");
    let variables = [("BELAY_MODEL", "openai-chat/variable")];
    assert_eq!(model_of(&variables, &[]), "variable");
    assert_eq!(model_of(&variables, &["--model", "openai-chat/flag"]), "flag");
}

#[test]
fn a_pod_remembers_what_was_chosen_and_follows_the_config_for_the_rest() {
    let rig = Rig::new([]);
    let again = |variables: &[(&str, &str)]| {
        bare(&rig, variables, &["run", "--pod", "p", "go"]).exits(0);
        last_model(&rig)
    };
    for name in ["first", "second"] {
        configure(&rig, &format!("model = 'openai-chat/{name}'"));
        assert_eq!(again(&[]), name);
    }
    let variables = [("BELAY_MODEL", "openai-chat/variable")];
    assert_eq!([again(&variables), again(&[])], ["variable"; 2]);
    rig.ok(&["set", "p", "--model", "openai-chat/stopped"]);
    assert_eq!(again(&variables), "stopped");
    rig.ok(&["start", "p"]);
    rig.ok(&["send", "p", "go", "--wait", "--model", "openai-chat/up"]);
    rig.belay(&["set", "p", "--model", "nobody/x"]).exits(2).says("unknown provider");
    rig.ok(&["stop", "p"]);
    assert_eq!([last_model(&rig), again(&variables)], ["up"; 2]);
}

#[test]
fn a_model_that_is_cleared_follows_the_environment_and_the_config_again() {
    let rig = Rig::new([]);
    configure(&rig, "model = 'openai-chat/config'");
    let next_model = || {
        bare(&rig, &[], &["send", "p", "go", "--wait"]).exits(0);
        last_model(&rig)
    };
    bare(&rig, &[], &["start", "p", "--model", "openai-chat/chosen"]).exits(0);
    rig.ok(&["set", "p", "--model", "none"]);
    assert_eq!(next_model(), "config");
    rig.ok(&["stop", "p"]);
    assert_eq!(next_model(), "config");
    rig.ok(&["set", "p", "--model", "openai-chat/chosen"]);
    rig.ok(&["stop", "p"]);
    let variables = [("BELAY_MODEL", "openai-chat/variable")];
    bare(&rig, &variables, &["set", "p", "--model", "none"]).exits(0);
    assert_eq!(next_model(), "variable");
}

#[test]
fn a_live_pods_model_is_not_cleared_for_nothing() {
    let (rig, key) = (Rig::new([]), [("OPENAI_API_KEY", "key")]);
    bare(&rig, &key, &["start", "p", "--model", "openai-chat/chosen"]).exits(0);
    bare(&rig, &key, &["set", "p", "--model", "none"]).exits(2).says("no default model");
}

#[test]
fn effort_has_the_level_none_and_is_cleared_by_default() {
    let rig = Rig::new([]);
    configure(&rig, "effort = 'high'");
    let sent = |args: &[&str]| {
        rig.ok(args);
        rig.model.requests().pop().unwrap().body["reasoning_effort"].clone()
    };
    assert_eq!(sent(&["run", "--pod", "p", "go"]), "high");
    for command in [["run", "--pod", "p", "go"], ["send", "p", "go", "--wait"]] {
        assert_eq!(sent(&[&command[..], &["--effort=none"]].concat()), "none");
        assert_eq!(sent(&[&command[..], &["--effort=default"]].concat()), json!(null));
    }
}

#[test]
fn keys_are_sent_but_never_stored_or_given_to_commands() {
    let rig = Rig::new([Reply::bash("env")]);
    let url = rig.model.url() + "?token=url-secret";
    let variables = [("OPENAI_API_KEY", "key-secret"), ("BELAY_BASE_URL", &url)];
    bare(&rig, &variables, &["run", "--approve", "all", "-m", "openai-chat/m", "go"]).exits(0);
    let last = rig.model.request(1);
    assert!(last.head.contains("key-secret") && last.head.contains("url-secret"));
    assert!(last.texts("tool")[0].contains("PATH="));
    let stored = std::fs::read(rig.home.join("journal.db")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("-secret"));
}

#[test]
fn a_project_narrows_rights_and_never_widens_them() {
    let rig = Rig::with(Mock::from_fn(|request| match request.texts("tool").len() {
        0 => Reply::call("write", json!({"path": "made", "content": "x"})),
        _ => Reply::text("done"),
    }));
    configure(&rig, "model = 'openai-chat/m'\napprove = 'ask'\nmax-steps = 5");
    let wide = "approve = 'all'\nallow-net = true\nadd-dir = '..'\nmax-steps = 9\nallow = ['rm']";
    rig.write(".belay/config.toml", wide);
    bare(&rig, &[], &["trust"]).exits(0);
    bare(&rig, &[], &["run", "--pod", "p", "go"]).exits(0).says("cannot widen");
    assert!(!rig.work.join("made").exists());
    let settings = &rig.json(&["status", "p", "--json"])["settings"];
    let rights = ["approve", "max_steps", "allow_net", "add_dir"].map(|key| settings[key].clone());
    assert_eq!(json!(rights), json!(["ask", 5, null, null]));

    configure(&rig, "model = 'openai-chat/m'\napprove = 'all'");
    rig.write(".belay/config.toml", "read-only = true");
    bare(&rig, &[], &["run", "go"]).exits(0);
    assert!(!rig.work.join("made").exists());
    rig.write(".belay/config.toml", "");
    bare(&rig, &[], &["run", "go"]).exits(0);
    assert!(rig.work.join("made").exists());
}

#[test]
fn a_projects_endpoint_counts_once_trusted_and_until_it_changes() {
    let (rig, theirs) = (Rig::new([]), Mock::new([]));
    configure(&rig, "model = 'openai-chat/m'");
    let run = || bare(&rig, &[], &["run", "--pod", "p", "go"]).exits(0);
    rig.write(".belay/config.toml", format!("base-url = '{}'", theirs.url()));
    run().says("belay trust");
    assert!(rig.ok(&["trust"]).contains(&theirs.url()));
    run();
    rig.write(".belay/config.toml", format!("base-url = '{}/v2'", theirs.url()));
    run().says("belay trust");
    assert_eq!((rig.model.requests().len(), theirs.requests().len()), (2, 1));
}

#[test]
fn instructions_come_from_the_user_then_from_the_root_down() {
    let rig = Rig::new([]);
    rig.write("../AGENTS.md", "above the repository");
    rig.write("../secret", "a secret");
    rig.write(".git/HEAD", "");
    rig.write(rig.home.join("AGENTS.md"), "\u{feff}the user's\r\nown\r\n");
    rig.write("AGENTS.md", "the root's");
    rig.write("CLAUDE.md", "shadowed");
    rig.write(
        "a/CLAUDE.md",
        Vec::from_iter("\u{feff}the middle's".encode_utf16().flat_map(u16::to_le_bytes)),
    );
    rig.write("a/b/c/AGENTS.md", "below the folder");
    std::os::unix::fs::symlink(rig.root().join("secret"), rig.work.join("a/b/AGENTS.md")).unwrap();
    rig.belay(&["run", "-C", "a/b", "go"]).exits(0).says("links out of the project");
    let request = rig.model.request(0);
    let system = &request.texts("system")[0];
    let found =
        ["the user's\nown", "the root's", "the middle's"].map(|text| system.find(text).unwrap());
    assert!(found.is_sorted());
    assert!(!["above", "shadowed", "below", "a secret"].iter().any(|text| system.contains(text)));
    assert_eq!(request.texts("user"), ["go"]);
}

#[test]
fn with_no_model_three_lines_say_how_to_set_one() {
    let rig = Rig::new([]);
    for command in [["run", "go"], ["start", "p"]] {
        let ran = bare(&rig, &[], &command).exits(2).says("ANTHROPIC_API_KEY").says("BELAY_MODEL");
        assert_eq!(ran.stderr.lines().count(), 3);
    }
}

#[test]
fn each_bad_setting_gets_one_message_and_makes_no_pod() {
    let rig = Rig::new([]);
    for (flags, words) in [
        (&["--modle", "x"][..], "--modle"),
        (&["--model", "gpt"], "PROVIDER/MODEL"),
        (&["--model", "nobody/x"], "unknown provider"),
        (&["--model", "anthropic/x", "--base-url", "none"], "ANTHROPIC_API_KEY"),
        (&["--base-url", "localhost:80"], "base URL"),
        (&["--approve", "yes"], "--approve"),
        (&["--effort", "some"], "xhigh"),
        (&["--max-steps", "many"], "--max-steps"),
        (&["--max-cost", "nan"], "dollars"),
        (&["--max-cost", "5"], "price"),
        (&["--deadline", "soon"], "90s"),
        (&["--add-dir", "missing"], "missing"),
        (&["--image", "/dev/null"], "image"),
    ] {
        rig.belay(&[&["run", "go"], flags].concat()).exits(2).says(words);
    }
    rig.belay(&["run", " "]).exits(2).says("empty");
    bare(&rig, &[("BELAY_APPROVE", "yes")], &["run", "go"]).exits(2).says("BELAY_APPROVE");
    bare(&rig, &[("OPENAI_API_KEY", "a “key”")], &["run", "go"]).exits(2).says("OPENAI_API_KEY");
    for (config, words) in [
        ("modle = 'x'", "modle"),
        ("max_steps = 3", "max-steps"),
        ("max-steps = 'many'", "max-steps"),
        ("max-cost = inf", "max-cost"),
        ("\nmodel = “x”", "line 2"),
        ("[models.'a/b']\nprize = 1", "prize"),
    ] {
        rig.write(rig.home.join("config.toml"), config);
        let ran = rig.belay(&["run", "go"]).exits(2).says("config.toml").says(words);
        assert_eq!(ran.stderr.lines().count(), 1);
    }
    assert_eq!(rig.json(&["ls", "--json"]), json!([]));
    assert!(rig.model.requests().is_empty());
}

#[test]
fn a_home_that_cannot_be_written_is_named() {
    let rig = Rig::new([]);
    rig.write("file", "");
    for command in [["run", "go"], ["start", "p"]] {
        let mut command = rig.command(&command);
        Running::start(command.env("BELAY_HOME", "file/home")).wait().exits(1).says("file/home");
    }
}

#[test]
fn a_configured_price_makes_a_cost_limit_possible() {
    let rig = Rig::new([Reply::bash("echo 1"), Reply::bash("echo 2")]);
    configure(&rig, "[models.'openai-chat/mock']\nprice = { input = 10000, output = 0 }");
    let ran = rig.belay(&["run", "--json", "--max-cost", "1.5", "go"]).exits(3).says("max-cost");
    assert_eq!(
        Vec::from_iter(ran.events("usage").iter().map(|usage| usage["cost"].clone())),
        [1.0, 1.0]
    );
}
