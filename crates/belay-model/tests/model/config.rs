//! Choosing a model, and what is known about it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use belay_model::{ConfigError, Effort, Facts, KEY_VARIABLES, Model, ModelOptions, Price, Usage};
use serde_json::json;

fn open(model: &str, base_url: &str, variables: &[(&str, &str)]) -> Result<Model, ConfigError> {
    let (model, base_url) = (Some(model.into()), Some(base_url.into()));
    let variable = |name: &str| variables.iter().find(|one| one.0 == name).map(|one| one.1.into());
    Model::open_with(&ModelOptions { model, base_url, ..ModelOptions::default() }, variable)
}

fn known(id: &str) -> Model {
    open(id, "http://127.0.0.1:1/v1", &[]).unwrap()
}

#[test]
fn a_key_chooses_a_model_that_the_catalogue_knows() {
    for variable in &KEY_VARIABLES[..7] {
        let model = open("", "", &[(variable, "secret")]).unwrap();
        assert!(variable.to_lowercase().starts_with(model.id().split('/').next().unwrap()));
        assert!(model.price().is_some() && model.context_window().is_some(), "{model:?}");
    }
    let variables = [("ANTHROPIC_API_KEY", " "), ("GROQ_API_KEY", "a"), ("OPENAI_API_KEY", "b")];
    assert!(open("", "", &variables).unwrap().id().starts_with("openai/"));
    assert_eq!(open("", "", &[]).unwrap_err(), ConfigError::NoModel);
    assert_eq!(open("ollama/qwen3:8b", "", &[]).unwrap().id(), "ollama/qwen3:8b");
}

#[test]
fn every_variable_that_is_read_is_listed() {
    let read = RefCell::new(BTreeSet::new());
    let note = |name: &str| {
        read.borrow_mut().insert(name.to_owned());
        None
    };
    Model::open_with(&ModelOptions::default(), note).unwrap_err();
    assert_eq!(read.into_inner(), KEY_VARIABLES.iter().map(|name| name.to_string()).collect());
}

#[test]
fn each_mistake_has_its_message_and_none_echoes_a_secret() {
    for (model, base_url, key, expected) in [
        (
            "gpt-6",
            "",
            "",
            "the model `gpt-6` should be PROVIDER/MODEL, where PROVIDER is one of anthropic, ",
        ),
        ("openai/", "", "", "the model `openai/` should be PROVIDER/MODEL"),
        ("opnai/x", "", "", "unknown provider `opnai`: use one of anthropic, openai, "),
        ("openai/x", "", "", "openai/x needs a key: set OPENAI_API_KEY"),
        (
            "openai/x",
            "me:secret@localhost:80",
            "",
            "bad base URL (it starts with neither http:// nor https://)",
        ),
        ("openai/x", "http://me:secret@host:99999", "", "bad base URL (invalid port number)"),
        ("openai/x", "", "“secret”", "OPENAI_API_KEY holds a space, a quote or"),
        ("openai/x", "", "secret\nsecret", "OPENAI_API_KEY holds a space, a quote or"),
    ] {
        let message = open(model, base_url, &[("OPENAI_API_KEY", key)]).unwrap_err().to_string();
        assert!(message.starts_with(expected) && !message.contains("secret"), "{message}");
    }
}

#[test]
fn cost_counts_the_cache_and_the_surcharge_and_is_never_guessed() {
    let usage = Usage {
        input_tokens: 300_000,
        cached_tokens: 100_000,
        cache_write_tokens: 100_000,
        output_tokens: 10_000,
    };
    let cents = |id| known(id).cost(&usage).map(|dollars| (dollars * 100.0).round());
    assert_eq!(cents("anthropic/claude-sonnet-5-6"), Some(20.0 + 1.0 + 25.0 + 10.0));
    assert_eq!(cents("openai-chat/gpt-6.2-sol"), Some((20.0 + 1.0 + 25.0) * 2.0 + 15.0));
    assert_eq!(known("anthropic/claude-haiku-4-5-20251001").context_window(), Some(200_000));
    assert_eq!(known("openai/gpt-5.4-mini-2026-03-17").context_window(), Some(272_000));
    assert_eq!(
        (cents("anthropic/claude-opus-5-9"), known("llamacpp/x").context_window()),
        (None, None)
    );
}

#[test]
fn facts_override_the_catalogue_one_by_one() {
    let open = |facts| {
        let facts: Facts = serde_json::from_value(facts).unwrap();
        let (model, key) = (Some("anthropic/claude-haiku-4-5".into()), Some("secret".into()));
        Model::open(&ModelOptions { model, key, facts, ..ModelOptions::default() })
    };
    let model = open(json!({"price": {"input": 2, "output": 3}})).unwrap();
    assert_eq!(
        (model.price(), model.context_window()),
        (Some(Price::new(2.0, 3.0)), Some(200_000))
    );
    assert!(matches!(
        open(json!({"price": {"input": -1, "output": 3}})),
        Err(ConfigError::Price(_))
    ));
    assert!(matches!(open(json!({"context-window": 0})), Err(ConfigError::Zero(_))));
    assert!(serde_json::from_value::<Facts>(json!({"context_window": 1})).is_err());
}

#[test]
fn effort_reads_as_it_prints() {
    assert_eq!(("xhigh".parse(), Effort::XHigh.to_string()), (Ok(Effort::XHigh), "xhigh".into()));
    assert_eq!("hard".parse::<Effort>(), Err(ConfigError::Effort("hard".into())));
}
