//! The `read` tool.

use std::io::{ErrorKind, Read as _};

use anyhow::{Context, Result};
use belay::model::Image;
use belay::{Claim, IntoOutput, Output};
use schemars::JsonSchema;
use serde::Deserialize;

use super::atomic::Original;
use super::image::{MAX_IMAGE, image_part};
use super::interruptible::Interruptible;
use super::page::page;
use super::seen::{Fingerprint, Seen};
use super::text::{SNIFFED, is_binary};
use super::{Call, FileTool};
use crate::scope::{Need, Place, Scopes};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl FileTool for Read {
    const NAME: &str = "read";
    const DESCRIPTION: &str = "Read an image, or a file's numbered lines from line `offset`.";
    const ARGUMENTS: &[(&str, &str)] =
        &[("path", "string"), ("offset?", "integer"), ("limit?", "integer")];

    fn claim(&self, scopes: &Scopes) -> Claim {
        Claim::Read(scopes.resolve(&self.path))
    }

    fn run(self, call: &Call) -> Result<impl IntoOutput> {
        let place = call.scope.locate(&self.path, Need::Read)?;
        self.read(&place, call).with_context(|| format!("Cannot read {}", self.path))
    }
}

impl Read {
    fn read(&self, place: &Place, call: &Call) -> Result<Output> {
        let original = Original::new(place.open()?)?;
        // Before the content: a change in between then makes a write fail, and not succeed.
        let fingerprint = Fingerprint::of_file(&original, call.cx)?;
        let output = self.show(&original, call)?;
        call.cx.commit()?;
        Seen::new(call.pod, place.path()).record(fingerprint);
        Ok(output)
    }

    fn show(&self, original: &Original, call: &Call) -> Result<Output> {
        let (mut file, mut start) = (Interruptible(&original.file, call.cx), Vec::new());
        file.by_ref().take(SNIFFED as u64).read_to_end(&mut start)?;
        if Image::media_type_of(&start).is_some() && is_binary(&start) {
            file.take(MAX_IMAGE as u64).read_to_end(&mut start)?;
            return Ok(Output(image_part(&start).into_iter().collect()));
        }
        match page(start.chain(file), self.offset, self.limit) {
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                Ok(format!("[{} ({} bytes) is not shown: {error}.]", self.path, original.size())
                    .into())
            }
            page => Ok(page?.into()),
        }
    }
}
