//! The `fetch` tool: a page as bounded, readable text.

mod html;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use belay::{AnyTool, Cx, Output, PodContext, Tool};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Response, Url};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::files::image_part;
use crate::rights::{Approve, Rights};
use crate::saved::create_output;
use crate::scope::Scopes;
use crate::wording::noted;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
/// A person has to read it, to approve it.
const MAX_URL: usize = 4096;
const MAX_BODY: usize = 8 << 20;
/// How much of the text the model is shown.
const SHOWN: usize = 32 << 10;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Fetch {
    url: String,
}

impl Fetch {
    pub fn url(&self) -> Result<Url> {
        checked(Url::parse(self.url.trim()).context("The URL is not a whole one, with https://")?)
    }
}

fn checked(url: Url) -> Result<Url> {
    ensure!(matches!(url.scheme(), "http" | "https"), "Only http and https can be fetched.");
    ensure!(url.as_str().len() <= MAX_URL, "The URL has over {MAX_URL} characters.");
    Ok(url)
}

/// What a user approves: the host, with its port unless that is the usual one.
pub(crate) fn host(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}"));
    format!("{}{}", url.host_str().unwrap_or_default(), port.unwrap_or_default())
}

/// Whether it may fetch from any host unasked, as its commands could.
pub(crate) fn is_free(rights: &Rights) -> bool {
    rights.approve == Approve::All || (rights.allow_net && rights.approve == Approve::Auto)
}

pub(crate) fn tool(scopes: &Arc<Scopes>) -> AnyTool {
    let scopes = scopes.clone();
    let run = move |call, cx| run(scopes.clone(), call, cx);
    Tool::cooperative("fetch", "Get a web page as text.", run).timeout(TIMEOUT).into()
}

async fn run(scopes: Arc<Scopes>, call: Fetch, cx: Cx) -> Result<Output> {
    let url = call.url()?;
    cx.commit()?;
    let page = cx.interruptible(download(url, is_free(&scopes.rights()))).await??;
    let pod = scopes.pod.clone();
    cx.interruptible(tokio::task::spawn_blocking(move || page.show(&pod))).await??
}

struct Page {
    url: Url,
    /// Why the server did not give what was asked for.
    failure: Option<String>,
    /// Its `Content-Type`, in lower case.
    kind: String,
    /// It has over [`MAX_BODY`] bytes if there was more.
    body: Vec<u8>,
}

async fn download(mut url: Url, any_host: bool) -> Result<Page> {
    for _ in 0..=MAX_REDIRECTS {
        let client = belay::model::http_client(&url).await?.build()?;
        let request = client.get(url.clone()).header(ACCEPT, "text/markdown, text/*, */*;q=0.5");
        let response = request.send().await.map_err(|error| failed(&url, error))?;
        let location =
            response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(location) = location else { return read(url, response).await };
        let next = url.join(&String::from_utf8_lossy(location.as_bytes()));
        let next =
            next.map_err(Into::into).and_then(checked).context("Its redirect is unusable")?;
        ensure!(
            any_host || host(&next) == host(&url),
            "It redirects to another host, which the user must approve too. To go on, fetch {next}"
        );
        url = next;
    }
    bail!("It redirects over {MAX_REDIRECTS} times.")
}

fn failed(url: &Url, error: reqwest::Error) -> anyhow::Error {
    anyhow::anyhow!("Cannot fetch from {}: {}", host(url), anyhow::Error::new(error).root_cause())
}

async fn read(url: Url, mut response: Response) -> Result<Page> {
    let status = response.status();
    let failure = (!status.is_success()).then(|| format!("The server answered {status}"));
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let (kind, mut body) = (kind.unwrap_or_default().to_ascii_lowercase(), Vec::new());
    while body.len() <= MAX_BODY
        && let Some(chunk) = response.chunk().await.map_err(|error| failed(&url, error))?
    {
        body.extend(chunk);
    }
    Ok(Page { url, failure, kind, body })
}

impl Page {
    fn show(self, pod: &PodContext) -> Result<Output> {
        let is_whole = self.body.len() <= MAX_BODY;
        if let Some(image) = image_part(&self.body).filter(|_| is_whole && self.failure.is_none()) {
            return Ok(Output(vec![image]));
        }
        let mut text = match self.text() {
            Some(text) if text.trim().is_empty() => "[The page has no text]".into(),
            Some(text) => bounded(text, pod),
            None => bail!("{} is not text, but {:?}.", self.url, self.kind),
        };
        if !is_whole {
            text = noted(text, &format!("Only its first {} MiB were fetched", MAX_BODY >> 20));
        }
        match self.failure {
            Some(failure) => bail!(noted(text, &failure)),
            None => Ok(text.into()),
        }
    }

    fn text(&self) -> Option<String> {
        let body = &self.body[..self.body.len().min(MAX_BODY)];
        let start = String::from_utf8_lossy(&body[..body.len().min(1024)]).to_ascii_lowercase();
        let looks_html =
            ["<!doctype html", "<html"].iter().any(|tag| start.trim().starts_with(tag));
        let is_html = self.kind.contains("html") || (self.kind.is_empty() && looks_html);
        let is_utf8 = str::from_utf8(body).err().is_none_or(|error| error.error_len().is_none());
        let declared = charset(&self.kind).or(charset(&start).filter(|_| is_html));
        let (text, ..) =
            declared.unwrap_or(if is_utf8 { UTF_8 } else { WINDOWS_1252 }).decode(body);
        if text.contains('\0') || self.kind.contains("pdf") {
            return None;
        }
        Some(if is_html { html::to_text(&text, &self.url) } else { text.into() })
    }
}

fn charset(declaration: &str) -> Option<&'static Encoding> {
    let label = declaration.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}

/// The start of `text`, and where the rest is.
fn bounded(mut text: String, pod: &PodContext) -> String {
    if text.len() <= SHOWN {
        return text;
    }
    let saved = create_output(pod, "fetch-")
        .and_then(|(mut file, path)| file.write_all(text.as_bytes()).map(|()| path));
    let total = text.len();
    text.truncate(text.floor_char_boundary(SHOWN));
    let line = text.lines().count();
    let rest = match saved {
        Ok(path) => format!("It goes on at line {line} of {}", path.display()),
        Err(error) => format!("The rest could not be saved: {error}"),
    };
    noted(text, &format!("The text has {total} bytes. {rest}"))
}
