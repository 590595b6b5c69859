//! Agent Skills.

use serde_json::json;

use crate::support::{Mock, Reply, Rig};

fn skill(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\nThe body of {name}.\n")
}

fn system(rig: &Rig) -> String {
    rig.model.requests().last().unwrap().texts("system").concat()
}

#[test]
fn a_skill_is_listed_and_can_be_read_and_run_but_not_its_neighbours() {
    let rig = Rig::with(Mock::from_fn(|request| {
        let system = request.texts("system").concat();
        let folder = system.split_once("- pdf (").unwrap().1.split_once("/SKILL.md").unwrap().0;
        match request.texts("tool").len() {
            0 => Reply::call("read", json!({"path": format!("{folder}/SKILL.md")}))
                .and_call("bash", json!({"command": format!("sh {folder}/fill.sh")}))
                .and_call("read", json!({"path": format!("{folder}/../../config.toml")})),
            _ => Reply::text("done"),
        }
    }));
    rig.write("../home/skills/pdf/SKILL.md", skill("pdf", "Fills forms"));
    rig.write("../home/skills/pdf/fill.sh", "echo filled");
    rig.write("../home/config.toml", "# private");
    rig.ok(&["run", "--approve", "auto", "go"]);
    assert!(system(&rig).contains("SKILL.md): Fills forms") && !system(&rig).contains("The body"));
    let results = rig.model.request(1).texts("tool");
    assert!(results[0].contains("The body of pdf") && results[1].contains("filled"), "{results:?}");
    assert!(!results[2].contains("private"));
}

#[test]
fn the_nearest_of_one_name_counts() {
    let rig = Rig::new([]);
    rig.write(".git/HEAD", "");
    rig.write("../.agents/skills/a/SKILL.md", skill("a", "far"));
    rig.write("../.claude/skills/b/SKILL.md", skill("b", "mine"));
    rig.write(".claude/skills/a/SKILL.md", skill("a", "middling"));
    rig.write(".agents/skills/c/SKILL.md", skill("c", "shared"));
    rig.write("sub/.belay/skills/a/SKILL.md", skill("a", "near"));
    rig.write(".agents/skills/d/SKILL.md", skill("d", "manual\ndisable-model-invocation: true"));
    rig.ok(&["run", "-C", "sub", "go"]);
    let system = system(&rig);
    assert_eq!(
        Vec::from_iter(system.lines().filter_map(|line| line.split("SKILL.md): ").nth(1))),
        ["near", "mine", "shared"]
    );
}

#[test]
fn front_matter_is_read_as_people_write_it() {
    let plain = "Use when: it's \"odd\", as in #12";
    let files = [
        skill("s", plain),
        skill("s", plain).replace('\n', "\r\n"),
        format!("\u{feff}\n{}", skill("s", plain).replace("---\n", "--- \n")),
        skill("s", &format!("{plain} # a comment")),
        skill("s", r#""Use when: it's \"odd\", as in #12" # a comment"#),
        skill("s", "'Use when: it''s \"odd\",\n  as in #12'"),
        skill("s", ">-\n  Use when: it's \"odd\",\n\n  as in #12\nlicense: MIT"),
        skill("s", "\n  Use when: it's \"odd\",\n  as in #12"),
        format!(
            "---\nmetadata:\n  description: inner\n  name: inner\ndescription: |\n\t{plain}\n---"
        ),
    ];
    for file in files {
        let rig = Rig::new([]);
        rig.write(".agents/skills/s/SKILL.md", &file);
        rig.ok(&["run", "go"]);
        let line =
            format!("- s ({}): {plain}", rig.work.join(".agents/skills/s/SKILL.md").display());
        assert!(system(&rig).lines().any(|listed| listed == line), "{file:?}\n{}", system(&rig));
    }
}

#[test]
fn a_broken_skill_is_passed_over_with_its_cause() {
    let rig = Rig::new([]);
    rig.write(".agents/skills/bare/SKILL.md", "# No front matter");
    rig.write(".agents/skills/mute/SKILL.md", skill("mute", ""));
    rig.write("../private/SKILL.md", skill("out", "private words"));
    std::os::unix::fs::symlink(rig.root().join("private"), rig.work.join(".agents/skills/out"))
        .unwrap();
    rig.belay(&["run", "go"])
        .exits(0)
        .says("bare/SKILL.md: it must begin with front matter")
        .says("mute/SKILL.md: its front matter has no `description`")
        .says("out/SKILL.md: it links out of the project");
    assert!(!system(&rig).contains("Skills."));
}
