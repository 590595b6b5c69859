//! A typed final answer.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::event::Reason;
use crate::fold::entry::AnswerFormat;
use crate::handle::PodHandle;
use crate::method::Input;
use crate::tool::schema_of;

impl PodHandle {
    /// Runs a turn whose final answer must be a `T`.
    ///
    /// The model is shown `T`'s JSON Schema. An answer that does not fit is sent back with what
    /// is wrong, twice at most; then this fails with [`ErrorKind::NoAnswer`], as it does if the
    /// turn does not finish.
    pub async fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        input: impl Into<Input>,
    ) -> Result<T> {
        let schema = schema_of::<T>();
        let validator = Arc::new(jsonschema::validator_for(&schema).map_err(Error::invalid)?);
        let (checker, read): (_, fn(&_, &str) -> Option<String>) =
            (validator.clone(), |validator, answer| parse::<T>(validator, answer).err());
        let format = AnswerFormat {
            instruction: format!(
                "[Your final reply must be JSON alone, with this schema: {schema}]"
            ),
            fault: Box::new(move |answer| read(&checker, answer)),
        };
        let ending = self.run_for(input.into(), Some(format)).await?.await?;
        let answer = match (ending.reason, ending.cause) {
            (Reason::Finished, _) => parse(&validator, &ending.answer),
            (reason, None) => Err(format!("the turn ended as `{reason}`")),
            (_, Some(cause)) => Err(cause),
        };
        answer
            .map_err(|fault| Error::new(ErrorKind::NoAnswer, format!("no usable answer: {fault}")))
    }
}

fn parse<T: DeserializeOwned>(
    validator: &jsonschema::Validator,
    answer: &str,
) -> Result<T, String> {
    // Models often put JSON in a code fence, whatever they are told.
    let fenced = || answer.split_once("```")?.1.split_once('\n')?.1.rsplit_once("```");
    let json: Value = serde_json::from_str(answer)
        .or_else(|error| fenced().map_or(Err(error), |(json, _)| serde_json::from_str(json)))
        .map_err(|error| format!("it is not JSON ({error})"))?;
    let faults = validator.iter_errors(&json).take(10);
    let faults: Vec<_> =
        faults.map(|fault| format!("at `{}`: {fault}", fault.instance_path())).collect();
    if !faults.is_empty() {
        return Err(faults.join("; "));
    }
    serde_path_to_error::deserialize(&json).map_err(|error| error.to_string())
}
