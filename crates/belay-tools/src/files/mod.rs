//! The file tools: `read`, `write`, `edit`, `glob` and `grep`.
//!
//! The policy has judged a call's `path` before the tool runs. The tool then gets at it through
//! its [`Scope`], and never by name.

mod atomic;
mod change;
mod glob;
mod grep;
mod hints;
mod image;
mod interruptible;
mod page;
mod pattern;
mod read;
mod replace;
mod seen;
mod text;
mod walk;

use std::sync::Arc;

use anyhow::Result;
use belay::{AnyTool, Args, Claim, Cx, Interrupted, IntoOutput, PodContext, Tool};

pub(crate) use self::atomic::{Original, Stamp, save, stamp, sync_folder};
pub use self::image::image_part;
pub(crate) use self::replace::Replacement;
pub(crate) use self::seen::{Fingerprint, Seen};
pub(crate) use self::text::TextReader;
use crate::schema::schema;
use crate::scope::{Scope, Scopes};

/// A file tool, named by its arguments. They deny unknown fields: to pass over an `append` would
/// lose a file.
trait FileTool: Args {
    const NAME: &str;
    const DESCRIPTION: &str;
    /// As [`schema`] takes them.
    const ARGUMENTS: &[(&str, &str)];

    fn claim(&self, scopes: &Scopes) -> Claim;

    fn run(self, call: &Call) -> Result<impl IntoOutput>;
}

/// What a running file tool works with.
struct Call<'a> {
    pod: &'a PodContext,
    scope: Scope,
    cx: &'a Cx,
}

pub(crate) fn tools(scopes: &Arc<Scopes>) -> Vec<AnyTool> {
    let (read, write) = (tool::<read::Read>(scopes), tool::<change::Write>(scopes));
    let (glob, grep) = (tool::<glob::Glob>(scopes), tool::<grep::Grep>(scopes));
    vec![read, write, tool::<change::Edit>(scopes), glob, grep]
}

fn tool<T: FileTool>(scopes: &Arc<Scopes>) -> AnyTool {
    let (scopes, for_claims) = (scopes.clone(), scopes.clone());
    let run = move |arguments: T, cx: Cx| {
        let call = Call { pod: &scopes.pod, scope: scopes.for_call(&cx)?, cx: &cx };
        match arguments.run(&call) {
            Err(error) if interruptible::is_interrupt(&error) => Err(Interrupted::default().into()),
            result => result?.into_output(),
        }
    };
    Tool::blocking(T::NAME, T::DESCRIPTION, run)
        .claims(move |arguments| arguments.claim(&for_claims))
        .schema(schema(T::ARGUMENTS))
        .into()
}
