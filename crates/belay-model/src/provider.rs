//! What a model is served by.

use futures_util::future::BoxFuture;

use crate::{Conversation, Draft, Error, Stop};

/// Something that answers conversations.
pub trait Provider: Send + Sync + 'static {
    /// Makes one attempt, filling `draft` as the reply arrives. Dropping the future cancels it.
    fn reply<'a>(
        &'a self,
        conversation: &'a Conversation,
        draft: &'a mut Draft<'_>,
    ) -> BoxFuture<'a, Result<Stop, Error>>;
}
