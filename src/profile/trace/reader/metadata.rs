//! Reading the arguments of metadata, which is rare enough for serde_json.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::super::FORMAT;
use super::Problem;

pub fn check_format(facts: &Value) -> Result<(), Problem> {
    match facts["format"].as_f64() {
        Some(format) if format > FORMAT.into() => Err(Problem::NewerFormat(format as u64)),
        _ => Ok(()),
    }
}

pub fn parse(json: &[u8]) -> Result<Value, Problem> {
    serde_json::from_slice(json).map_err(|error| Problem::BadMetadata(error.to_string()))
}

pub fn convert<T: DeserializeOwned>(mut value: Value) -> Result<T, Problem> {
    restore_integers(&mut value);
    T::deserialize(&value).map_err(|error| Problem::BadMetadata(error.to_string()))
}

/// Some programs save 5 as `5.0`.
fn restore_integers(value: &mut Value) {
    match value {
        Value::Array(elements) => elements.iter_mut().for_each(restore_integers),
        Value::Object(members) => members.values_mut().for_each(restore_integers),
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64().filter(|&float| float as i64 as f64 == float) {
                *value = (float as i64).into();
            }
        }
        _ => {}
    }
}
