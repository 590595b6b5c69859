//! Notifications that others leave for a pod, which alone may append to its journal.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fold::entry::Item;
use crate::journal::{Journal, Record};
use crate::util::to_json;

/// A notification in a pod's mail. This is a stored format.
#[derive(Serialize, Deserialize)]
struct Letter {
    text: String,
    key: Option<String>,
}

pub(crate) fn notification(text: String, key: Option<String>) -> Result<Item> {
    if text.trim().is_empty() {
        return Err(Error::invalid("the notification is empty"));
    }
    Ok(Item { key, ..Item::notification("notify", text) })
}

pub(crate) async fn read_mail(journal: &dyn Journal, pod: &str) -> Result<Vec<(u64, Item)>> {
    let open = |record: &Record| {
        let Letter { text, key } = serde_json::from_str(&record.body).map_err(|error| {
            Error::storage(format!("{} has damaged mail for `{pod}`: {error}", journal.name()))
        })?;
        Ok((record.seq, notification(text, key)?))
    };
    journal.mail(pod).await?.iter().map(open).collect()
}

pub(crate) async fn post(journal: &dyn Journal, pod: &str, item: Item) -> Result<()> {
    journal.post(pod, to_json(&Letter { text: item.text, key: item.key })).await
}
