//! `belay trust`.

use crate::config::{Project, current_folder};
use crate::failure::Result;
use crate::home::Home;
use crate::output::say;

pub fn trust(home: &Home, trusted: bool) -> Result {
    let project = Project::around(&current_folder()?, home)?;
    project.warnings.iter().try_for_each(say)?;
    let (root, asked) = (project.root.display(), project.needs_trust());
    project.set_trusted(home, trusted)?;
    if !trusted {
        return say(format!("{root} is not trusted."));
    }
    if asked.is_empty() {
        return say(format!("{root} asks for nothing that needs trust."));
    }
    say(format!("{root} is trusted with these, until they change:"))?;
    asked.iter().try_for_each(|(key, value)| say(format!("  {key} = {value}")))
}
