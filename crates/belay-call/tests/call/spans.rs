//! Records the trace spans of calls that have an id.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Mutex;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

static HISTORIES: Mutex<BTreeMap<String, Vec<String>>> = Mutex::new(BTreeMap::new());

/// All that happened to the spans of the call `id`, in order.
pub fn history(id: &str) -> Vec<String> {
    HISTORIES.lock().unwrap().get(&format!("id={id:?}")).cloned().unwrap_or_default()
}

pub fn record() {
    tracing::subscriber::set_global_default(Registry::default().with(Recorder)).unwrap();
}

struct Recorder;
struct CallId(String);

fn fields(record: &Record<'_>) -> Vec<String> {
    let mut fields = Vec::new();
    record.record(&mut |name: &Field, value: &dyn Debug| fields.push(format!("{name}={value:?}")));
    fields
}

fn note(span: &Id, cx: &Context<'_, Registry>, event: String) {
    if let Some(CallId(id)) = cx.span(span).unwrap().extensions().get() {
        HISTORIES.lock().unwrap().entry(id.clone()).or_default().push(event);
    }
}

impl Layer<Registry> for Recorder {
    fn on_new_span(&self, attributes: &Attributes<'_>, span: &Id, cx: Context<'_, Registry>) {
        let fields = fields(&Record::new(attributes.values()));
        if fields[0] != r#"id="""# {
            cx.span(span).unwrap().extensions_mut().insert(CallId(fields[0].clone()));
            note(span, &cx, format!("open {}", fields[1..].join(" ")));
        }
    }

    fn on_record(&self, span: &Id, record: &Record<'_>, cx: Context<'_, Registry>) {
        note(span, &cx, fields(record).join(" "));
    }

    fn on_close(&self, span: Id, cx: Context<'_, Registry>) {
        note(&span, &cx, "close".into());
    }
}
