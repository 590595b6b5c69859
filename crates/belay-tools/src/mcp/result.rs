//! A call's result, as the model gets it.

use std::io::Write;

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use belay::model::Part;
use belay::{Excerpt, Output, PodContext};
use rmcp::model::{ContentBlock, ResourceContents, ServerResult};

use crate::files::image_part;
use crate::saved::create_output;

/// The most text that the model gets from one call.
const MAX_TEXT: usize = 50 << 10;
const MAX_IMAGES: usize = 4;

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

pub fn present(reply: ServerResult, pod: &PodContext) -> Result<Output> {
    let result = match reply {
        ServerResult::CallToolResult(result) => result,
        ServerResult::EmptyResult(_) => return Ok("Done.".into()),
        other => bail!("The server's answer is no tool result: {}", bounded(&json(&other), pod)),
    };
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    // The protocol asks for a copy of it as text, which would cost its tokens twice.
    if !result.content.iter().any(|block| matches!(block, ContentBlock::Text(_))) {
        texts.extend(result.structured_content.as_ref().map(json));
    }
    for block in result.content {
        match part(block) {
            Part::Text(text) => texts.push(text),
            _ if images.len() == MAX_IMAGES => texts.push("[One more image, left out.]".into()),
            image => images.push(image),
        }
    }
    let text = bounded(&texts.join("\n"), pod);
    match (result.is_error == Some(true), text.is_empty()) {
        (true, true) => bail!("The tool failed, and did not say why."),
        (true, false) => bail!(text),
        (false, true) if images.is_empty() => Ok("Done.".into()),
        (false, true) => Ok(Output(images)),
        (false, false) => Ok(Output([text.into()].into_iter().chain(images).collect())),
    }
}

fn part(block: ContentBlock) -> Part {
    let binary = |what: &str, data: &str| match BASE64.decode(data).map(|file| image_part(&file)) {
        Ok(Some(image)) => image,
        Ok(None) => format!("[{what}: about {} bytes, not shown.]", data.len() / 4 * 3).into(),
        Err(_) => format!("[{what}: not valid base64.]").into(),
    };
    match block {
        ContentBlock::Text(text) => text.text.into(),
        ContentBlock::Image(image) => binary(&image.mime_type, &image.data),
        ContentBlock::Audio(audio) => binary(&audio.mime_type, &audio.data),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                format!("[{uri}]\n{text}").into()
            }
            ResourceContents::BlobResourceContents { uri, blob, .. } => binary(&uri, &blob),
            other => json(&other).into(),
        },
        other => json(&other).into(),
    }
}

/// Its head and tail if it is long, and then the name of a file that has all of it.
pub fn bounded(text: &str, pod: &PodContext) -> String {
    if text.len() <= MAX_TEXT {
        return text.into();
    }
    let saved = create_output(pod, "mcp-").and_then(|(mut file, path)| {
        file.write_all(text.as_bytes())?;
        Ok(format!("\n[All of it is in {}.]", path.display()))
    });
    Excerpt::of(text, MAX_TEXT) + &saved.unwrap_or_default()
}
