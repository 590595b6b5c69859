//! What a user gives a pod on the command line.

use std::fs::File;
use std::path::PathBuf;

use belay::Input;
use belay::model::Part;

use crate::config::read_capped;
use crate::failure::{Failure, Result};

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
