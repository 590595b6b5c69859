//! `belay doctor`: whether a pod would work here, and what its sandbox would enforce.

use std::time::{Duration, Instant};

use belay::call::Keepers;
use belay::model::{Conversation, Draft, KEY_VARIABLES, Message, Retries};
use belay::{Model, Settings};
use belay_tools::{Approve, Support};

use crate::config::{Options, value};
use crate::failure::{Failure, Result};
use crate::home::{Home, Store};
use crate::host::{Purpose, Setup};
use crate::output::say;

const PATIENCE: Duration = Duration::from_secs(60);

/// The versions of Landlock that can refuse to truncate, and to signal.
const TRUNCATING: u32 = 3;
const SIGNALLING: u32 = 6;

/// Goes on after a failure, and exits with the status of the first.
pub async fn doctor(home: Home, flags: &Options, offline: bool) -> Result {
    let mut failures = Vec::new();
    let mut report = |topic: &str, found: Result<String>| {
        let (mark, text) = match found {
            Ok(text) => ("ok", text),
            Err(failure) => {
                failures.push(failure.status);
                ("FAIL", failure.message)
            }
        };
        say(format!("{mark:<5}{topic:<9}{}", text.replace('\n', &format!("\n{:14}", ""))))
    };
    let setup = Setup::new(&home, &Settings::default(), flags, Purpose::Work);
    report("model", setup.as_ref().map_err(Failure::clone).and_then(model))?;
    if let Ok(setup) = &setup {
        report("key", key(&setup.model, offline).await)?;
    }
    report("storage", storage(home).await)?;
    let options = setup.as_ref().map_or(flags, |setup| &setup.options);
    report("sandbox", sandbox(options))?;
    for warning in setup.iter().flat_map(|setup| &setup.config.warnings) {
        say(format!("{:<5}{:<9}{warning}", "note", "config"))?;
    }
    failures.first().map_or(Ok(()), |&status| Err(Failure::silent(status)))
}

fn model(setup: &Setup) -> Result<String> {
    let Setup { model, options, settings, .. } = setup;
    settings.check(model)?;
    let at = value(&options.base_url).map(|url| format!(" at {url}")).unwrap_or_default();
    let window = model.context_window().map_or("unknown".into(), |size| format!("{size} tokens"));
    let price = if model.price().is_some() { "known" } else { "unknown" };
    Ok(format!("{}{at}; context window {window}, price {price}", model.id()))
}

async fn key(model: &Model, offline: bool) -> Result<String> {
    let is_set = |name: &&str| std::env::var(name).is_ok_and(|key| !key.trim().is_empty());
    let set = match Vec::from_iter(KEY_VARIABLES.iter().copied().filter(is_set)) {
        names if names.is_empty() => "the environment has none".into(),
        names => format!("the environment has {}", names.join(", ")),
    };
    if offline {
        return Ok(format!("{set}; no request was sent"));
    }
    let mut conversation = Conversation::new(String::new(), Vec::new());
    conversation.push(Message::User(vec!["Say ok.".to_owned().into()]));
    let (model, began) = (model.clone().with_retries(Retries::none()), Instant::now());
    match tokio::time::timeout(PATIENCE, model.ask(&conversation, &mut Draft::new(|_| {}))).await {
        Ok(Ok(_)) => Ok(format!("{set}; a short request was answered in {:.1?}", began.elapsed())),
        Ok(Err(error)) => Err(Failure::failed(format!("{set}; {error}"))),
        Err(_) => Err(Failure::failed(format!("{set}; no answer came in {PATIENCE:?}"))),
    }
}

async fn storage(home: Home) -> Result<String> {
    let store = Store::local(home)?;
    let (path, pods) = (store.home.journal_path(), store.journal.list().await?.len());
    store.journal.close().await;
    let unusable = |error| Failure::cannot_use(&path, error);
    std::fs::File::options().append(true).open(&path).map_err(unusable)?;
    let disk = rustix::fs::statvfs(&path).map_err(|error| unusable(error.into()))?;
    let free = (disk.f_bavail * disk.f_frsize) >> 20;
    let found = format!("{}; pods: {pods}; free: {free} MiB", path.display());
    if free == 0 { Err(Failure::failed(found)) } else { Ok(found) }
}

fn sandbox(options: &Options) -> Result<String> {
    let support = Support::probe(&Keepers::default());
    let support = support.map_err(|error| Failure::failed(format!("{error:#}")))?;
    if options.approve == Some(Approve::All) && options.read_only != Some(true) {
        return Ok("off, because `approve` is `all`: commands have all your rights".into());
    }
    let version = match support.landlock {
        Ok(version) => version,
        Err(why) => return Ok(format!("none, so every command asks: {why}")),
    };
    let (full, net) = (support.no_namespaces.is_none(), options.allow_net == Some(true));
    let mut text = match &support.no_namespaces {
        None => format!("Landlock {version}, seccomp and namespaces"),
        Some(why) => format!("Landlock {version} and seccomp, with no namespaces ({why})"),
    };
    // Each has what holds in its place, if it does not.
    let claims = [
        ("write outside the scope", full || version >= TRUNCATING, "it can empty files"),
        ("change modes, owners or times there", full, "it can"),
        ("write git's hooks or config, or .belay", full, "it can, and then the pod pauses"),
        ("read belay's home or credential folders", true, ""),
        ("see the API keys", true, ""),
        ("reach the network", !net, "`allow-net` is set"),
        ("reach a pod's socket", true, ""),
        ("reach abstract sockets", !(net && full) || version >= SIGNALLING, "the host's are open"),
        ("signal other processes", version >= SIGNALLING, "only plain signals to belay fail"),
    ];
    text += ". A command cannot:";
    for (what, holds, instead) in claims {
        text += &match holds {
            true => format!("\nenforced      {what}"),
            false => format!("\nNOT ENFORCED  {what}: {instead}"),
        };
    }
    text += match (full, net) {
        (true, false) => "\nA pod's commands share a loopback of their own.",
        (true, true) => "",
        (false, false) => "\nCommands can open no sockets, not even to each other.",
        (false, true) => "\nCommands can open no Unix sockets.",
    };
    Ok(text)
}
