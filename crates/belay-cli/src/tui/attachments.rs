//! `@path` in a prompt: the file is sent along.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use belay::model::Part;
use belay::{Input, MAX_INPUT_BYTES};

use crate::config::{read_capped, resolve};
use crate::failure::{Failure, Result};

/// Stands between what the user typed and each file.
const OPENING: &str = "\n\n<attached path=\"";
const MAX_TEXT: usize = 256 << 10;

/// What a user typed, and the paths of the files that went with it.
pub fn split(prompt: &str) -> (&str, impl Iterator<Item = &str>) {
    let mut parts = prompt.split(OPENING);
    let typed = parts.next().unwrap_or_default();
    (typed, parts.filter_map(|part| Some(part.split_once("\">\n")?.0)))
}

/// How `path` is written in a prompt.
pub fn mention(path: &str) -> String {
    if path.contains(' ') { format!("@\"{path}\"") } else { format!("@{path}") }
}

/// The files that `text` mentions. Any other `@` is just text.
fn mentioned<'a>(text: &'a str, folder: &Path) -> BTreeSet<(&'a str, PathBuf)> {
    let starts_word = |at: &usize| text[..*at].chars().next_back().is_none_or(char::is_whitespace);
    let file = |name: &'a str| {
        let path = resolve(folder, name.as_ref());
        path.is_file().then_some((name, path))
    };
    let found = text.match_indices('@').map(|(at, _)| at).filter(starts_word).filter_map(|at| {
        let rest = &text[at + 1..];
        let name = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?.0,
            None => rest.split(char::is_whitespace).next()?,
        };
        file(name).or_else(|| file(name.trim_end_matches(['.', ',', ';', ':', '?', '!', ')'])))
    });
    found.collect()
}

/// The prompt `text`, with the files that it mentions.
pub fn attach(text: &str, folder: &Path) -> Result<Input> {
    let mut input = Input::from(text);
    for (name, path) in mentioned(text, folder) {
        let refused = |why: &str| Failure::usage(format!("{name} cannot be attached: {why}"));
        let file = std::fs::File::open(&path).map_err(|error| refused(&error.to_string()))?;
        let bytes = read_capped(file, name)?;
        let content = match belay_tools::image_part(&bytes) {
            Some(Part::Text(why)) => return Err(refused(&why)),
            Some(Part::Image(image)) => {
                input.images.push(image);
                "[the image follows]".into()
            }
            None if bytes.len() > MAX_TEXT => {
                return Err(refused(
                    "it is over 256 KiB. Name it without the @, and the model can read parts",
                ));
            }
            None => match encoding_rs::UTF_8.decode(&bytes) {
                (text, ..) if text.contains('\0') => {
                    return Err(refused("it is neither text nor an image"));
                }
                (text, _, false) => text,
                _ => encoding_rs::WINDOWS_1252.decode(&bytes).0,
            },
        };
        input.text +=
            &format!("{OPENING}{name}\">\n{}\n</attached>", content.trim_end_matches('\n'));
    }
    let image_bytes: usize = input.images.iter().map(|image| image.data.len()).sum();
    if input.text.len() + image_bytes > MAX_INPUT_BYTES {
        return Err(Failure::usage(format!("the prompt is over {} MiB", MAX_INPUT_BYTES >> 20)));
    }
    Ok(input)
}
