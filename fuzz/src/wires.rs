//! Whatever a provider sends, the pieces shown are the reply, which can be stored and sent back.
//!
//! Input: the data of one event a line.
#![no_main]

use belay_model::fuzzing::Wire;
use belay_model::{Block, Conversation, Draft, Message, Progress, ToolCall, ToolResult};

fn check(wire: &Wire, events: &[&str]) {
    let mut shown = String::new();
    let mut draft = Draft::new(|progress| {
        if let Progress::Text(piece) | Progress::Reasoning(piece) = progress {
            shown += piece;
        }
    });
    let blocks = match wire.decode(events, &mut draft) {
        Ok(Some(_)) => draft.finish(),
        _ => draft.interrupted(),
    };
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Text { text, .. } | Block::Reasoning { text, .. } => Some(text.as_str()),
        _ => None,
    });
    assert_eq!(shown, texts.collect::<String>());
    if blocks.is_empty() {
        return;
    }

    let result = |call: &ToolCall| {
        let (call_id, name) = (call.id.clone(), call.name.clone());
        ToolResult { call_id, name, content: vec!["done".into()], is_error: false }
    };
    let results: Vec<_> = blocks.iter().filter_map(Block::as_call).map(result).collect();
    let reply = Message::Assistant { model: Wire::MODEL.into(), blocks };
    let stored = serde_json::to_string(&reply).unwrap();
    assert_eq!(serde_json::from_str::<Message>(&stored).unwrap(), reply);

    let user = || Message::User(vec!["go".into()]);
    let mut conversation = Conversation::new(String::new(), Vec::new());
    conversation.extend([
        user(),
        reply,
        if results.is_empty() { user() } else { Message::Results(results) },
    ]);
    for wire in Wire::all() {
        serde_json::from_slice::<&serde_json::value::RawValue>(&wire.encode(&conversation))
            .unwrap();
    }
}

libfuzzer_sys::fuzz_target!(|stream: &str| {
    let events = Vec::from_iter(stream.lines());
    Wire::all().iter().for_each(|wire| check(wire, &events));
});
