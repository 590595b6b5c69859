//! Exports traces over OTLP, if the standard `OTEL_*` variables name a collector.

mod spans;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::EnvResourceDetector;
use opentelemetry_sdk::trace::SdkTracerProvider;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tracing_subscriber::layer::SubscriberExt;

use self::spans::Spans;
use crate::output::warn;

/// How long the last spans may keep the process.
const LAST_SPANS: Duration = Duration::from_secs(1);

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_lowercase())
        .filter(|value| !value.is_empty())
}

fn otlp_setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is_asked_for() -> bool {
    let is_chosen = match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.split(',').any(|exporter| exporter.trim() == "otlp"),
        None => otlp_setting("ENDPOINT").is_some(),
    };
    is_chosen && variable("OTEL_SDK_DISABLED").is_none_or(|disabled| disabled != "true")
}

/// Runs `work`, tracing its pods. A collector's trouble is never more than a warning.
pub async fn around<T>(work: impl Future<Output = T>) -> T {
    let started = is_asked_for().then(start).transpose();
    let exporting = started.unwrap_or_else(|why| {
        warn(format!("no traces are sent: {why:#}"));
        None
    });
    let done = work.await;
    if let Some((provider, collector)) = exporting {
        // It blocks, and the requests that it waits for run on this thread.
        let sent =
            tokio::task::spawn_blocking(move || provider.shutdown_with_timeout(LAST_SPANS)).await;
        let late = (!matches!(sent, Ok(Ok(())))).then(|| "it did not answer in time".into());
        if let Some(why) = collector.note(None).or(late) {
            warn(format!("the collector did not take all traces: {why}"));
        }
    }
    done
}

fn start() -> Result<(SdkTracerProvider, Collector)> {
    if let Some(other) = otlp_setting("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        bail!("OTLP is spoken as http/protobuf, usually on port 4318, and not as {other}");
    }
    let timeout = otlp_setting("TIMEOUT").and_then(|ms| ms.parse().ok()).map(Duration::from_millis);
    let timeout = timeout.unwrap_or(opentelemetry_otlp::OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT);
    let collector = Collector { runtime: Handle::current(), timeout, trouble: Arc::default() };
    let exporter =
        SpanExporter::builder().with_http().with_http_client(collector.clone()).build()?;
    let provider = SdkTracerProvider::builder()
        .with_resource(resource())
        .with_batch_exporter(exporter)
        .build();
    let content = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
    let has_content = matches!(content.as_deref(), Some("true" | "span_only" | "span_and_event"));
    let spans = Spans::new(provider.tracer("belay"), caller(), has_content);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(spans))?;
    Ok((provider, collector))
}

fn resource() -> Resource {
    let name = std::env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.is_empty());
    Resource::builder()
        .with_service_name("belay")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(name.map(|name| KeyValue::new("service.name", name)))
        .build()
}

/// The span of whatever started this process, such as a CI job.
fn caller() -> Context {
    let header = |name: &str| Some((name.to_lowercase(), std::env::var(name).ok()?));
    let headers: std::collections::HashMap<_, _> =
        ["TRACEPARENT", "TRACESTATE"].into_iter().filter_map(header).collect();
    TraceContextPropagator::new().extract(&headers)
}

/// Sends for the exporter, whose thread has no runtime, with belay's own TLS set-up.
#[derive(Clone, Debug)]
struct Collector {
    runtime: Handle,
    timeout: Duration,
    /// What went wrong with the latest request.
    trouble: Arc<Mutex<Option<String>>>,
}

impl Collector {
    /// Gives the earlier trouble back.
    fn note(&self, trouble: Option<String>) -> Option<String> {
        std::mem::replace(&mut self.trouble.lock(), trouble)
    }

    async fn send(self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let url = request.uri().to_string().parse()?;
        let client = belay::model::http_client(&url).await?.timeout(self.timeout).build()?;
        let (head, body) = request.into_parts();
        let sent = client.post(url).headers(head.headers).body(body).send().await;
        let answer = sent.map_err(|error| error.without_url())?;
        let mut response = Response::new(Bytes::new());
        *response.status_mut() = answer.status();
        *response.headers_mut() = answer.headers().clone();
        Ok(response)
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let sent = self.runtime.spawn(self.clone().send(request)).await?;
        self.note(match &sent {
            Ok(response) if response.status().is_success() => None,
            Ok(response) => Some(format!("it answered {}", response.status())),
            Err(error) => Some(error.root_cause().to_string()),
        });
        Ok(sent?)
    }
}
