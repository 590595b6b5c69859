//! Feeds a response's events to a decoder, within limits of time and size.

use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body::Body as _;
use reqwest::{Body, Response};
use sse_stream::{Sse, SseByteStream};
use tokio::time::{Instant, sleep, timeout};

use super::failure::{root_cause, stalled};
use crate::wire::{DONE, Decoder, Flow, refusal};
use crate::{Draft, Error, ErrorKind, Stop};

const MAX_EVENT_BYTES: usize = 16 << 20;

/// How long a reply that looks whole is given to go on, or to report its usage.
const AFTERWORD: Duration = Duration::from_secs(10);

/// How long the end of the body is waited for by the request, and then in the background.
const PROMPT_END: Duration = Duration::from_millis(2);
const LATE_END: Duration = Duration::from_secs(2);

/// Reads a whole reply. It has stalled when the draft stops growing for `patience`, so neither
/// comments, pings nor empty chunks keep it alive.
pub async fn read(
    response: Response,
    mut decoder: Box<dyn Decoder>,
    patience: Duration,
    draft: &mut Draft<'_>,
) -> Result<Stop, Error> {
    let mut body = Body::from(response);
    let unparsed = AtomicUsize::new(0);
    let mut events = SseByteStream::new(chunks(&mut body, &unparsed));
    let mut stall = pin!(sleep(patience));
    let mut flow = Flow::Open;
    while flow != Flow::Ended {
        let event = tokio::select! {
            biased;
            () = &mut stall => match flow {
                Flow::Open => return Err(stalled(patience)),
                _ => return decoder.finish(draft),
            },
            event = events.next() => match event {
                Some(event) => event.map_err(|error| cut(&root_cause(&error)))?,
                None if flow == Flow::Open => return Err(cut("the server ended it early")),
                None => break,
            },
        };
        unparsed.store(0, Ordering::Relaxed);

        let before = (draft.bytes(), flow);
        if let Some(data) = data(&event)? {
            flow = decoder.event(data, draft)?;
        }
        if (draft.bytes(), flow) != before {
            let wait = if flow == Flow::Open { patience } else { patience.min(AFTERWORD) };
            stall.as_mut().reset(Instant::now() + wait);
        }
        // One chunk can hold thousands of events, and a cancel must not wait for them all.
        tokio::task::coop::consume_budget().await;
    }
    drop(events);
    let stop = decoder.finish(draft)?;
    release(body).await;
    Ok(stop)
}

/// The body's bytes, failing once too many have come since `unparsed` was last reset.
fn chunks(body: &mut Body, unparsed: &AtomicUsize) -> impl Stream<Item = io::Result<Bytes>> {
    let mut ended = false;
    stream::poll_fn(move |cx| {
        if ended {
            return Poll::Ready(None);
        }
        let Some(frame) = ready!(Pin::new(&mut *body).poll_frame(cx)) else {
            // Some servers leave out the blank line that ends the last event.
            ended = true;
            return Poll::Ready(Some(Ok(Bytes::from_static(b"\n\n"))));
        };
        let chunk = frame
            .map_err(|error| io::Error::other(root_cause(&error)))?
            .into_data()
            .unwrap_or_default();
        if unparsed.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_EVENT_BYTES {
            let why = format!("an event grew past {} MiB", MAX_EVENT_BYTES >> 20);
            return Poll::Ready(Some(Err(io::Error::other(why))));
        }
        Poll::Ready(Some(Ok(chunk)))
    })
}

/// What a decoder should see of `event`, if anything.
fn data(event: &Sse) -> Result<Option<&str>, Error> {
    let data = event.data.as_deref().unwrap_or_default().trim();
    match event.event.as_deref() {
        Some("error") => Err(refusal::in_stream(data)),
        _ if data.starts_with('{') || data == DONE => Ok(Some(data)),
        None | Some("message") if !data.is_empty() => Err(cut("an event was not JSON")),
        _ => Ok(None),
    }
}

fn cut(why: &str) -> Error {
    Error::new(ErrorKind::Transient, format!("the reply broke off: {why}"))
}

/// Reads the body to its end, without which the connection cannot serve the next request.
async fn release(mut body: Body) {
    let mut rest = Box::pin(async move {
        let mut frames = stream::poll_fn(|cx| Pin::new(&mut body).poll_frame(cx));
        while let Some(Ok(_)) = frames.next().await {}
    });
    if timeout(PROMPT_END, &mut rest).await.is_err() {
        tokio::spawn(timeout(LATE_END, rest));
    }
}
