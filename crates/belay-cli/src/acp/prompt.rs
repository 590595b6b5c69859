//! From what the user wrote in the editor to a pod's method, and from its end to a stop reason.

use agent_client_protocol_schema::v1::{
    AvailableCommand, ContentBlock, EmbeddedResourceResource as Resource, StopReason,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use belay::model::{Image, Part};
use belay::{Ending, Input, Method, Reason};

use super::cards::fenced;
use super::editor::{Answer, refusal};
use crate::failure::Failure;

const COMMANDS: [(&str, &str, Method); 2] = [
    ("compact", "Summarise the conversation so far", Method::Compact {}),
    ("resume", "Go on with a turn that was paused, or that failed", Method::Resume {}),
];

pub fn commands() -> Vec<AvailableCommand> {
    COMMANDS.map(|(name, what, _)| AvailableCommand::new(name, what)).into()
}

/// A mention stays where it was typed, and what it embeds follows the whole text.
pub fn method(blocks: Vec<ContentBlock>) -> Answer<Method> {
    let (mut input, mut embedded) = (Input { wait: true, ..Input::default() }, String::new());
    for block in blocks {
        let piece = match block {
            ContentBlock::Text(block) => block.text,
            ContentBlock::ResourceLink(link) => mention(&link.uri),
            ContentBlock::Image(block) => {
                input.images.push(
                    image(&block.data)?
                        .ok_or_else(|| wrong("an image must be a PNG, JPEG, GIF or WebP"))?,
                );
                continue;
            }
            ContentBlock::Resource(block) => match block.resource {
                Resource::TextResourceContents(file) => {
                    embedded += &format!("\n\n{}:\n{}", mention(&file.uri), fenced(&file.text));
                    mention(&file.uri)
                }
                Resource::BlobResourceContents(file) => {
                    input.images.extend(image(&file.blob)?);
                    mention(&file.uri)
                }
                _ => return Err(wrong("that kind of resource cannot be read")),
            },
            _ => return Err(wrong("a prompt can hold text, images and files, but no audio")),
        };
        let is_apart = |edge: Option<char>| edge.is_none_or(char::is_whitespace);
        if !is_apart(input.text.chars().next_back()) && !is_apart(piece.chars().next()) {
            input.text.push(' ');
        }
        input.text += &piece;
    }
    input.text += &embedded;
    let typed = input.text.trim().strip_prefix('/').filter(|_| input.images.is_empty());
    let command = COMMANDS.into_iter().find(|(name, ..)| Some(*name) == typed);
    Ok(command.map_or(Method::Run(input), |(.., method)| method))
}

/// A file's URI becomes the path that tools take, with any `#L3:9` kept.
fn mention(uri: &str) -> String {
    let url = url::Url::parse(uri).ok().filter(|url| url.scheme() == "file");
    match url.as_ref().map(|url| (url.to_file_path(), url.fragment())) {
        Some((Ok(path), Some(lines))) => format!("{}#{lines}", path.display()),
        Some((Ok(path), None)) => path.display().to_string(),
        _ => uri.into(),
    }
}

/// `None` if the file is no image. One that a provider refuses would fail every later request.
fn image(base64: &str) -> Answer<Option<Image>> {
    let file = BASE64_STANDARD
        .decode(base64)
        .map_err(|why| wrong(&format!("a file is not in base64: {why}")))?;
    match belay_tools::image_part(&file) {
        Some(Part::Image(image)) => Ok(Some(image)),
        Some(Part::Text(why)) => Err(wrong(&why)),
        None => Ok(None),
    }
}

fn wrong(why: &str) -> agent_client_protocol_schema::v1::Error {
    refusal(Failure::usage(why))
}

pub fn stop_reason(Ending { reason, cause, .. }: &Ending) -> Answer<StopReason> {
    let cause = cause.as_deref();
    Ok(match reason {
        // Only a reply that was cut off finishes with a cause.
        Reason::Finished if cause.is_some() => StopReason::MaxTokens,
        Reason::Finished => StopReason::EndTurn,
        Reason::Limit if cause.is_some_and(|cause| cause.contains("max-tokens")) => {
            StopReason::MaxTokens
        }
        Reason::Limit => StopReason::MaxTurnRequests,
        Reason::Paused | Reason::Cancelled => StopReason::Cancelled,
        Reason::Error => return Err(refusal(Failure::failed(cause.unwrap_or("the turn failed")))),
    })
}
