//! How servers are described, in TOML or in the JSON that other MCP clients read.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An MCP server: a `command` to run, or a `url` to reach over streamable HTTP.
///
/// Any text may hold `${VAR}` or `${VAR:-default}`, which is expanded only when connecting.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// The program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Its arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// What is added to its environment.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Its working folder, if that is not the pod's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The endpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// What is sent with each HTTP request.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// How long a call may take. Ten minutes by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_s: Option<u64>,
}

impl Server {
    /// Fails unless it has one of `command` and `url`, and time for a call.
    pub fn check(&self) -> Result<()> {
        match (&self.command, &self.url) {
            (Some(_), Some(_)) => bail!("it has both `command` and `url`: keep one"),
            (None, None) => bail!("it needs a `command` or a `url`"),
            _ if self.timeout_s == Some(0) => bail!("its `timeout_s` must be at least 1"),
            _ => Ok(()),
        }
    }
}

/// People do write secrets into these, so only the program is shown.
impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("command", &self.command).finish_non_exhaustive()
    }
}

/// Reads `{"mcpServers": {NAME: SERVER}}`, with any comments and trailing commas. Servers that
/// are disabled, and settings that belong to other clients, are left out.
///
/// ```
/// let text = r#"{"mcpServers": {"files": {"command": "npx", "args": ["-y", "a-server"]}}}"#;
/// assert_eq!(belay_tools::mcp::parse_config(text)?["files"].args, ["-y", "a-server"]);
/// # anyhow::Ok(())
/// ```
pub fn parse_config(text: &str) -> Result<BTreeMap<String, Server>> {
    let text = text.trim_start_matches('\u{feff}');
    let config: Value = jsonc_parser::parse_to_serde_value(text, &Default::default())
        .context("it is not valid JSON")?;
    let servers = first_of(&config, &["mcpServers", "servers"]).and_then(Value::as_object);
    let servers = servers.context(r#"it must have the form {"mcpServers": {"NAME": {…}}}"#)?;
    let is_on = |entry: &Value| entry["disabled"] != true && entry["enabled"] != false;
    let read = |(name, entry): (&String, &Value)| {
        Ok((name.clone(), server(entry).with_context(|| format!("server `{name}`"))?))
    };
    servers.iter().filter(|(_, entry)| is_on(entry)).map(read).collect()
}

fn server(entry: &Value) -> Result<Server> {
    ensure!(entry.is_object(), "it must be an object");
    let text = |keys: &[&str]| {
        let value = first_of(entry, keys).filter(|value| *value != "");
        value.map(|value| scalar(value, keys[0])).transpose()
    };
    let args = match &entry["args"] {
        Value::Null => Vec::new(),
        Value::Array(args) => args.iter().map(|arg| scalar(arg, "args")).collect::<Result<_>>()?,
        _ => bail!(r#"`args` must be a list, such as ["-y", "a-server"]"#),
    };
    let timeout_s = first_of(entry, &["timeout_s"])
        .map(|seconds| seconds.as_u64().context("`timeout_s` must be a whole number"));
    let server = Server {
        command: text(&["command"])?,
        args,
        env: table(entry, "env")?,
        cwd: text(&["cwd"])?,
        url: text(&["url", "serverUrl", "httpUrl"])?,
        headers: table(entry, "headers")?,
        timeout_s: timeout_s.transpose()?,
    };
    server.check().map(|()| server)
}

fn first_of<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().map(|key| &object[key]).find(|value| !value.is_null())
}

fn table(entry: &Value, key: &str) -> Result<BTreeMap<String, String>> {
    let Some(table) = first_of(entry, &[key]) else { return Ok(BTreeMap::new()) };
    let table = table.as_object().with_context(|| format!("`{key}` must be an object"))?;
    let set = table.iter().filter(|(_, value)| !value.is_null());
    set.map(|(name, value)| Ok((name.clone(), scalar(value, &format!("{key}.{name}"))?))).collect()
}

fn scalar(value: &Value, key: &str) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => bail!("`{key}` must hold text"),
    }
}
