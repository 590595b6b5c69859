//! What a user gives a pod on the command line.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use belay::model::Part;
use belay::{Input, MAX_INPUT_BYTES};

use crate::failure::{Failure, Result};

pub fn read_capped(source: impl Read, what: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = source.take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes);
    match read.map_err(|error| Failure::usage(format!("{what}: {error}")))? {
        ..=MAX_INPUT_BYTES => Ok(bytes),
        _ => Err(Failure::usage(format!("{what} is over {} MiB", MAX_INPUT_BYTES >> 20))),
    }
}

/// The argument, or stdin for `-`.
pub fn text(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    Ok(encoding_rs::UTF_8.decode(&read_capped(std::io::stdin(), "stdin")?).0.into())
}

pub fn prompt(argument: String, images: &[PathBuf]) -> Result<Input> {
    let image = |path: &PathBuf| {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| Failure::usage(format!("{name}: {error}")))?;
        match belay_tools::image_part(&read_capped(file, &name)?) {
            Some(Part::Image(image)) => Ok(image),
            Some(Part::Text(why)) => Err(Failure::usage(format!("{name}: {why}"))),
            None => Err(Failure::usage(format!("{name} is not a PNG, JPEG, GIF or WebP image"))),
        }
    };
    let images = images.iter().map(image).collect::<Result<_>>()?;
    let input = Input { images, ..text(argument)?.into() };
    if input.text.trim().is_empty() && input.images.is_empty() {
        return Err(Failure::usage("the prompt is empty"));
    }
    Ok(input)
}
