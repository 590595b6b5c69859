//! A provider, with retries and what is known about its model.

use std::fmt;
use std::sync::Arc;

use crate::http::Remote;
use crate::retry::Backoff;
use crate::{
    ConfigError, Conversation, Draft, Error, ModelOptions, Price, Provider, Retries, Stop, Usage,
};

/// A model to ask. Clones are cheap, and share their connections.
#[derive(Clone)]
pub struct Model {
    id: Arc<str>,
    provider: Arc<dyn Provider>,
    context_window: Option<u64>,
    price: Option<Price>,
    retries: Retries,
}

impl Model {
    /// A model served by a provider of your own. By convention `id` is `PROVIDER/MODEL`.
    pub fn new(id: impl Into<String>, provider: impl Provider) -> Self {
        Self {
            id: id.into().into(),
            provider: Arc::new(provider),
            context_window: None,
            price: None,
            retries: Retries::default(),
        }
    }

    /// The model that `BELAY_MODEL`, `BELAY_BASE_URL` and the vendors' key variables describe.
    pub fn from_env() -> Result<Self, ConfigError> {
        let (model, base_url) = (variable("BELAY_MODEL"), variable("BELAY_BASE_URL"));
        Self::open(&ModelOptions { model, base_url, ..ModelOptions::default() })
    }

    /// The model that `options` describe. This does no I/O.
    pub fn open(options: &ModelOptions) -> Result<Self, ConfigError> {
        Self::open_with(options, variable)
    }

    /// Like [`Model::open`], but looks key variables up in `variables`, not in the environment.
    pub fn open_with(
        options: &ModelOptions,
        variables: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        let (target, endpoint) = options.resolve(&variables)?;
        Ok(Self {
            id: target.id.as_str().into(),
            context_window: target.facts.context_window,
            price: target.facts.price,
            retries: options.max_retries.map_or_else(Retries::default, Retries::at_most),
            provider: Arc::new(Remote::new(target, endpoint)),
        })
    }

    /// `PROVIDER/MODEL`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The most tokens that a request may hold, if that is known.
    pub fn context_window(&self) -> Option<u64> {
        self.context_window
    }

    /// Its price, if that is known.
    pub fn price(&self) -> Option<Price> {
        self.price
    }

    /// What one request cost in US dollars, if the price is known.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        self.price.map(|price| price.cost(usage))
    }

    /// Sets the context window.
    #[must_use]
    pub fn with_context_window(self, tokens: u64) -> Self {
        Self { context_window: Some(tokens), ..self }
    }

    /// Sets the price.
    #[must_use]
    pub fn with_price(self, price: Price) -> Self {
        Self { price: Some(price), ..self }
    }

    /// Sets how failed requests are repeated.
    #[must_use]
    pub fn with_retries(self, retries: Retries) -> Self {
        Self { retries, ..self }
    }

    /// Asks for the next reply, into an empty `draft`, and retries failures that may pass.
    ///
    /// Cancel safe: dropping the future closes the connection, and [`Draft::interrupted`] then
    /// gives what had arrived.
    pub async fn ask(
        &self,
        conversation: &Conversation,
        draft: &mut Draft<'_>,
    ) -> Result<Stop, Error> {
        let mut backoff = Backoff::new(self.retries);
        loop {
            let error = match self.provider.reply(conversation, draft).await {
                Ok(stop) => return Ok(stop),
                Err(error) => error,
            };
            let attempt = backoff.granted().saturating_add(1);
            match backoff.after(&error) {
                Some(delay) => {
                    tracing::debug!(model = self.id(), attempt, ?delay, %error, "retrying");
                    draft.retry(attempt, delay, &error);
                    tokio::time::sleep(delay).await;
                }
                None if attempt == 1 => return Err(error),
                None => {
                    return Err(error.map_message(|why| format!("{why} (tried {attempt} times)")));
                }
            }
        }
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("id", &self.id).finish_non_exhaustive()
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}
