//! Turns a server's description into a program to run, or an HTTP transport.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use belay::call::{Command, Keepers};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Url, redirect};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::config::Server;
use super::variables::Variables;

const MAX_REDIRECTS: usize = 3;

/// Where and how programs are run.
#[derive(Clone)]
pub struct Host {
    pub folder: PathBuf,
    pub keepers: Keepers,
    pub hidden: Vec<OsString>,
}

pub enum Target {
    Program(Command),
    Endpoint(Url, HashMap<HeaderName, HeaderValue>),
}

pub fn target(server: &Server, host: &Host, variables: &mut Variables) -> Result<Target> {
    server.check()?;
    match &server.url {
        Some(url) => endpoint(url, server, variables),
        None => program(server, host, variables).map(Target::Program),
    }
}

fn program(server: &Server, host: &Host, variables: &mut Variables) -> Result<Command> {
    let dir = host.folder.join(variables.expand(server.cwd.as_deref().unwrap_or("."))?);
    let given = server.command.as_deref().unwrap_or_default();
    // Some clients take a whole command line here.
    let is_line = server.args.is_empty() && !dir.join(variables.expand(given)?).is_file();
    let line = shlex::split(given).filter(|_| is_line);
    let words = line.unwrap_or_else(|| [&[given.to_owned()], &server.args[..]].concat());
    let words: Vec<String> =
        words.iter().map(|word| variables.expand(word)).collect::<Result<_>>()?;
    let (program, args) = words.split_first().context("its `command` is empty")?;

    let mut command = Command { dir: dir.into(), ..Command::new(program, args) };
    command.env.retain(|(name, _)| !host.hidden.contains(name));
    for (name, value) in &server.env {
        command.env.push((OsString::from(name), variables.expand(value)?.into()));
    }
    Ok(command)
}

fn endpoint(given: &str, server: &Server, variables: &mut Variables) -> Result<Target> {
    let url = Url::parse(variables.expand(given)?.trim()).context("its `url` is not valid")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "its `url` must start with http or https");
    // Its path or query may be a key.
    variables.hide(url.as_str(), url.origin().ascii_serialization());
    let mut headers = HashMap::new();
    for (name, value) in &server.headers {
        let invalid = || format!("its header `{name}` is not valid");
        let mut value =
            HeaderValue::try_from(variables.expand(value)?.trim()).with_context(invalid)?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).with_context(invalid)?, value);
    }
    Ok(Target::Endpoint(url, headers))
}

pub async fn over_http(
    url: Url,
    headers: HashMap<HeaderName, HeaderValue>,
) -> Result<StreamableHttpClientTransport<reqwest::Client>> {
    // Many servers redirect `/mcp` to `/mcp/`. The headers must not follow to any other server.
    let origin = url.origin();
    let redirects = redirect::Policy::custom(move |attempt| {
        match attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS {
            true => attempt.follow(),
            false => attempt.stop(),
        }
    });
    let client = belay::model::http_client(&url).await?.redirect(redirects).build()?;
    let config =
        StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    Ok(StreamableHttpClientTransport::with_client(client, config))
}
