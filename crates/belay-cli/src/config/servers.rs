//! Files that describe MCP servers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use belay_tools::mcp::{Server, parse_config};

use super::text::read_exact_text;
use crate::failure::{Failure, Result};

/// MCP servers by name.
pub type Servers = BTreeMap<String, Server>;

/// `None` if there is no such file.
pub fn read_servers(path: &Path) -> Result<Option<Servers>> {
    let wrong = |why| Failure::usage(format!("{}: {why:#}", path.display()));
    read_exact_text(path)?.map(|text| parse_config(&text).map_err(wrong)).transpose()
}

/// The servers of the files that `mcp-config` names. Of two with one name, the later counts.
pub fn servers_in(paths: &Option<Vec<PathBuf>>) -> Result<Servers> {
    let mut servers = Servers::new();
    for path in paths.iter().flatten() {
        let gone = || format!("{} is gone: give another --mcp-config, or `none`", path.display());
        servers.extend(read_servers(path)?.ok_or_else(|| Failure::usage(gone()))?);
    }
    Ok(servers)
}
