//! The kinds of value that a setting can have, as flags and as JSON.

use std::str::FromStr;
use std::time::Duration;

use belay::model::Effort;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The word that clears a setting.
pub const NONE: &str = "none";
/// The word that clears `effort`, where `none` is a level.
pub const DEFAULT: &str = "default";

/// A value, or the word `none`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OrNone<T>(Option<T>);

/// A setting's value, if it has one.
pub fn value<T: Clone>(setting: &Option<OrNone<T>>) -> Option<T> {
    setting.clone()?.0
}

impl<T: FromStr> FromStr for OrNone<T> {
    type Err = T::Err;

    fn from_str(word: &str) -> Result<Self, T::Err> {
        (word != NONE).then(|| word.parse()).transpose().map(Self)
    }
}

impl<T: Serialize> Serialize for OrNone<T> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(value) => value.serialize(out),
            None => out.serialize_str(NONE),
        }
    }
}

impl<'de, T: serde::de::DeserializeOwned> Deserialize<'de> for OrNone<T> {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = Some(Value::deserialize(input)?).filter(|value| value != NONE);
        value.map(T::deserialize).transpose().map(Self).map_err(serde::de::Error::custom)
    }
}

/// A level of effort, or the word `default`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Level(pub Option<Effort>);

impl FromStr for Level {
    type Err = <Effort as FromStr>::Err;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        (word != DEFAULT).then(|| word.parse()).transpose().map(Self)
    }
}

impl TryFrom<String> for Level {
    type Error = <Self as FromStr>::Err;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        word.parse()
    }
}

impl From<Level> for String {
    fn from(Level(effort): Level) -> Self {
        effort.map_or(DEFAULT.into(), |effort| effort.to_string())
    }
}

/// A duration as people write it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |_| format!("{text:?} is not a duration such as 90s or 8h");
        humantime::parse_duration(text).map(Self).map_err(wrong)
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(Span(duration): Span) -> Self {
        humantime::format_duration(duration).to_string()
    }
}

/// Never NaN or infinite, which JSON would turn into no limit at all.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        let is_amount = amount.is_finite() && amount >= 0.0;
        is_amount.then_some(Self(amount)).ok_or("give zero or more dollars, such as 2.50")
    }
}

impl FromStr for Dollars {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim_start_matches('$').parse().unwrap_or(f64::NAN).try_into()
    }
}
