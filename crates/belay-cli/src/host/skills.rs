//! Agent Skills: folders with a `SKILL.md`, which the prompt lists and the model reads when it
//! needs one.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::config::{Text, read_text};

const MAX_SKILLS: usize = 200;
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;
/// Where skills are kept, under a project's folder or the user's home.
const SHELVES: [&str; 3] = [".belay/skills", ".agents/skills", ".claude/skills"];

#[derive(Clone)]
struct Skill {
    description: String,
    path: PathBuf,
}

/// By name, so that the prompt does not depend on the order of a folder.
#[derive(Clone, Default)]
pub struct Skills(BTreeMap<String, Skill>);

impl Skills {
    /// Of two with one name, the one nearer to `folder` counts, and the user's own comes last.
    pub fn find(config: &Path, root: &Path, folder: &Path, warnings: &mut Vec<String>) -> Self {
        let shelves = |dir: &Path| SHELVES.map(|shelf| dir.join(shelf));
        let home = std::env::home_dir();
        let own = Vec::from_iter(
            [config.join("skills")].into_iter().chain(home.iter().flat_map(|home| shelves(home))),
        );
        let project = folder.ancestors().take_while(|dir| dir.starts_with(root)).flat_map(shelves);
        let mut skills = Self::default();
        for shelf in project.chain(own.clone()) {
            let entries = std::fs::read_dir(&shelf).into_iter().flatten().flatten();
            let mut files = Vec::from_iter(entries.filter_map(|entry| skill_file(&entry.path())));
            files.sort();
            for file in files {
                let within = (!own.contains(&shelf)).then_some(root);
                if let Err(why) = skills.add(&file, within) {
                    warnings.push(format!("passed over the skill {why}"));
                }
                if skills.0.len() == MAX_SKILLS {
                    warnings.push(format!("only the first {MAX_SKILLS} skills are offered"));
                    return skills;
                }
            }
        }
        skills
    }

    fn add(&mut self, file: &Path, within: Option<&Path>) -> Result<(), String> {
        let wrong = |why: &dyn std::fmt::Display| format!("{}: {why}", file.display());
        let path = file.canonicalize().map_err(|error| wrong(&error))?;
        // A stranger's repository could link to one of the user's secrets.
        if within.is_some_and(|root| !path.starts_with(root)) {
            return Err(wrong(&"it links out of the project"));
        }
        let Some(Text { text, .. }) = read_text(file).map_err(|why| why.message)? else {
            return Ok(());
        };
        let head = front_matter(&text)
            .ok_or_else(|| wrong(&"it must begin with front matter, between two lines of ---"))?;
        let description = field(&head, "description")
            .ok_or_else(|| wrong(&"its front matter has no `description`"))?;
        if field(&head, "disable-model-invocation")
            .is_some_and(|off| off.eq_ignore_ascii_case("true"))
        {
            return Ok(());
        }
        let folder = file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let name = field(&head, "name").unwrap_or(folder.into()).chars().take(MAX_NAME).collect();
        self.0.entry(name).or_insert(Skill {
            description: description.chars().take(MAX_DESCRIPTION).collect(),
            path,
        });
        Ok(())
    }

    /// What the system prompt says of them.
    pub fn listing(&self) -> String {
        let mut listing = String::new();
        if !self.0.is_empty() {
            listing += "\n\nSkills. When a task fits one, first read its file, and follow it. \
                        Paths in it start at its own folder.";
        }
        for (name, Skill { description, path }) in &self.0 {
            let _ = write!(listing, "\n- {name} ({}): {description}", path.display());
        }
        listing
    }

    /// The pod must be able to read these. A file that is a link opens no more than itself.
    pub fn readable(&self) -> impl Iterator<Item = PathBuf> {
        self.0.values().map(|Skill { path, .. }| {
            let is_skill = |folder: &&Path| skill_file(folder).as_ref() == Some(path);
            path.parent().filter(is_skill).unwrap_or(path).into()
        })
    }
}

fn skill_file(folder: &Path) -> Option<PathBuf> {
    ["SKILL.md", "skill.md"].into_iter().map(|name| folder.join(name)).find(|file| file.exists())
}

fn front_matter(text: &str) -> Option<Vec<&str>> {
    let mut lines = text.trim_start().lines().map(str::trim_end);
    lines.next().filter(|first| *first == "---")?;
    let length = lines.clone().position(|line| line == "---")?;
    Some(lines.take(length).collect())
}

/// A key's text, on one line. Published skills often have `description: Use when: …`, which is no
/// YAML and which other clients accept, so the few keys that matter are read without a parser.
fn field(head: &[&str], key: &str) -> Option<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_entry = |line: &&&str| !line.trim_start().starts_with('#') && !line.is_empty();
    let top = indent(head.iter().find(is_entry)?);
    let (at, first) = head.iter().enumerate().find_map(|(at, line)| {
        let (name, value) = line.split_once(':')?;
        (indent(line) == top && name.trim().trim_matches(['"', '\'']).eq_ignore_ascii_case(key))
            .then_some((at, value.trim()))
    })?;
    let more =
        head[at + 1..].iter().copied().take_while(|line| line.is_empty() || indent(line) > top);
    let is_block = first.starts_with(['|', '>']);
    let lines = [first].into_iter().filter(|_| !is_block).chain(more);
    let text = one_line(&Vec::from_iter(lines).join(" "));
    let text = match text.chars().next()? {
        _ if is_block => text,
        '"' => {
            serde_json::Deserializer::from_str(&text).into_iter::<String>().next()?.unwrap_or(text)
        }
        '\'' => text[1..]
            .rsplit_once('\'')
            .map_or(text.clone(), |(quoted, _)| quoted.replace("''", "'")),
        _ => text.split(" # ").next()?.into(),
    };
    Some(one_line(&text)).filter(|text| !text.is_empty())
}

fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
