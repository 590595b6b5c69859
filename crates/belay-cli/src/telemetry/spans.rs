//! The library's `turn`, `request` and `call` spans, under OpenTelemetry's GenAI conventions.

use std::collections::HashMap;

use belay::Excerpt;
use opentelemetry::trace::{
    Span as _, SpanContext, SpanKind, Status, TraceContextExt, Tracer as _,
};
use opentelemetry::{Array, Context, KeyValue, Value};
use opentelemetry_sdk::trace::{SdkTracer, Span};
use parking_lot::Mutex;
use serde_json::json;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{self, Layer};

/// The most of any one text that is exported.
const TEXT: usize = 16 << 10;

type Scope<'a> = layer::Context<'a, Registry>;

pub struct Spans {
    tracer: SdkTracer,
    caller: Context,
    has_content: bool,
    /// Each pod's latest turn, which is where the turns of its children go.
    turns: Mutex<HashMap<String, SpanContext>>,
}

struct Exported {
    span: Span,
    context: SpanContext,
    pod: String,
}

#[derive(Default)]
struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    fn of(record: impl FnOnce(&mut dyn Visit)) -> Self {
        let mut fields = Self::default();
        record(&mut fields);
        fields
    }

    fn text(&self, name: &str) -> Option<String> {
        self.0.iter().find(|(field, _)| *field == name).map(|(_, value)| value.to_string())
    }
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.push((field.name(), i64::try_from(value).unwrap_or(i64::MAX).into()));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.push((field.name(), value.into()));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), Excerpt::of(value, TEXT).into()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

/// The conventions' names for a provider and its model.
fn model_names(id: &str) -> (&str, &str) {
    match id.split_once('/').unwrap_or(("unknown", id)) {
        ("openai-chat", model) => ("openai", model),
        ("gemini", model) => ("gcp.gemini", model),
        ("mistral", model) => ("mistral_ai", model),
        names => names,
    }
}

fn message(role: &str, text: &str) -> serde_json::Value {
    json!({"role": role, "parts": [{"type": "text", "content": text}]})
}

impl Spans {
    pub fn new(tracer: SdkTracer, caller: Context, has_content: bool) -> Self {
        Self { tracer, caller, has_content, turns: Mutex::default() }
    }

    /// `within` is the enclosing span and its pod. A task with no model, such as a job, is no call.
    fn start(
        &self,
        name: &str,
        fields: Fields,
        within: Option<(SpanContext, String)>,
    ) -> Option<Exported> {
        let model = fields.text("model")?;
        let (provider, model) = model_names(&model);
        let mut turns = self.turns.lock();
        let (parent, pod) = match fields.text("pod") {
            Some(pod) => {
                (belay::parent_of(&pod).and_then(|parent| turns.get(parent)).cloned(), pod)
            }
            None => within.map(|(parent, pod)| (Some(parent), pod))?,
        };
        let (operation, subject, kind) = match name {
            "turn" => ("invoke_agent", pod.clone(), SpanKind::Internal),
            "request" => ("chat", model.into(), SpanKind::Client),
            "call" => ("execute_tool", fields.text("name")?, SpanKind::Internal),
            _ => return None,
        };
        let attributes = [
            ("gen_ai.operation.name", operation),
            ("gen_ai.provider.name", provider),
            ("gen_ai.request.model", model),
            ("gen_ai.agent.name", &pod),
            ("gen_ai.conversation.id", &pod),
        ];
        let parent = parent.map_or_else(
            || self.caller.clone(),
            |parent| Context::new().with_remote_span_context(parent),
        );
        let mut span = (self.tracer.span_builder(format!("{operation} {subject}")).with_kind(kind))
            .with_attributes(attributes.map(|(key, value)| KeyValue::new(key, value.to_owned())))
            .start_with_context(&self.tracer, &parent);
        let context = span.span_context().clone();
        if name == "turn" {
            turns.insert(pod.clone(), context.clone());
        }
        self.annotate(&mut span, fields);
        Some(Exported { span, context, pod })
    }

    fn annotate(&self, span: &mut Span, Fields(fields): Fields) {
        for (field, value) in fields {
            let text = value.to_string();
            if field == "error" || (field, &*text) == ("outcome", "error") {
                span.set_status(Status::error(""));
                span.set_attribute(KeyValue::new(
                    "error.type",
                    if field == "error" { value.clone() } else { "_OTHER".into() },
                ));
            }
            let (key, value) = match field {
                "turn" => ("belay.turn", value),
                "outcome" => ("belay.outcome", value),
                "interrupted" => ("belay.interrupted", value),
                "cost" => ("belay.cost", value),
                "input_tokens" => ("gen_ai.usage.input_tokens", value),
                "cached_tokens" => ("gen_ai.usage.cache_read.input_tokens", value),
                "output_tokens" => ("gen_ai.usage.output_tokens", value),
                "stop" => (
                    "gen_ai.response.finish_reasons",
                    Value::Array(Array::String(vec![text.to_lowercase().into()])),
                ),
                "name" => ("gen_ai.tool.name", value),
                // The pod puts an id of its own before the model's.
                "id" => (
                    "gen_ai.tool.call.id",
                    text.split_once('-').map_or(value, |(_, id)| id.to_owned().into()),
                ),
                "arguments" if self.has_content => ("gen_ai.tool.call.arguments", value),
                "prompt" => {
                    ("gen_ai.input.messages", json!([message("user", &text)]).to_string().into())
                }
                "answer" => {
                    let mut answer = message("assistant", &text);
                    answer["finish_reason"] = "stop".into();
                    ("gen_ai.output.messages", json!([answer]).to_string().into())
                }
                _ => continue,
            };
            span.set_attribute(KeyValue::new(key, value));
            // It is recorded last. A job that a call began would keep the span from closing.
            if field == "interrupted" {
                span.end();
            }
        }
    }

    fn annotate_by_id(&self, id: &Id, fields: Fields, scope: &Scope) {
        if let Some(traced) = scope.span(id)
            && let Some(Exported { span, .. }) = traced.extensions_mut().get_mut()
        {
            self.annotate(span, fields);
        }
    }
}

impl Layer<Registry> for Spans {
    fn enabled(&self, metadata: &Metadata<'_>, _: Scope) -> bool {
        let is_content = metadata.target() == "belay::content";
        if metadata.is_span() {
            metadata.target().starts_with("belay")
        } else {
            is_content && self.has_content
        }
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, scope: Scope) {
        let Some(traced) = scope.span(id) else { return };
        let within = traced.parent().and_then(|parent| {
            parent
                .extensions()
                .get()
                .map(|Exported { context, pod, .. }| (context.clone(), pod.clone()))
        });
        let fields = Fields::of(|fields| attributes.record(fields));
        if let Some(exported) = self.start(traced.name(), fields, within) {
            traced.extensions_mut().insert(exported);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, scope: Scope) {
        self.annotate_by_id(id, Fields::of(|fields| values.record(fields)), &scope);
    }

    fn on_event(&self, event: &Event<'_>, scope: Scope) {
        if let Some(id) = scope.current_span().id() {
            self.annotate_by_id(id, Fields::of(|fields| event.record(fields)), &scope);
        }
    }
}
