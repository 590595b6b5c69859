//! The system prompt. It holds nothing that changes by itself, so providers' caches hold.

use std::fmt::Write;
use std::path::Path;

use crate::config::{Text, read_text};
use crate::failure::Result;

const ROLE: &str = "You are a coding agent. Use the tools to do what is asked, check your work, \
then answer briefly. Say what you did not do or could not check.";

/// The role, the user's own instructions, then the project's from `root` down to `folder`.
pub fn system(
    config: &Path,
    root: &Path,
    folder: &Path,
    warnings: &mut Vec<String>,
) -> Result<String> {
    let (os, place) = (std::env::consts::OS, folder.display());
    let mut prompt = format!("{ROLE}\nWorking folder: {place} ({os})");
    let mut dirs: Vec<_> = folder.ancestors().take_while(|dir| dir.starts_with(root)).collect();
    dirs.retain(|dir| *dir != config);
    dirs.push(config);
    for dir in dirs.into_iter().rev() {
        let names = ["AGENTS.md", "CLAUDE.md"].map(|name| dir.join(name));
        let Some(path) = names.into_iter().find(|path| path.is_file()) else { continue };
        let shown = path.display();
        // A stranger's repository could link to one of the user's secrets.
        if dir != config && !path.canonicalize().is_ok_and(|target| target.starts_with(root)) {
            warnings.push(format!("passed over {shown}: it links out of the project"));
            continue;
        }
        let Some(Text { text, lossy }) = read_text(&path)? else { continue };
        if lossy {
            warnings.push(format!("{shown} is not UTF-8, so some of its letters were replaced"));
        }
        if !text.trim().is_empty() {
            let _ = write!(prompt, "\n\nInstructions from {shown}:\n{}", text.trim());
        }
    }
    Ok(prompt)
}
