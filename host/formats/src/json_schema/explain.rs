//! Puts the validator's findings into words of our own, as its messages quote the record's values.

use std::collections::HashSet;

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind};
use serde_json::Value;

use crate::error::DataError;
use crate::json::Kind;

pub(super) fn explain(error: &ValidationError<'_>, record: &Value, names: &HashSet<String>) -> DataError {
    let error = likeliest(error);
    let mut value = record;
    let mut steps = Vec::new();
    for segment in error.instance_path().as_str().split('/').skip(1) {
        let name = segment.replace("~1", "/").replace("~0", "~");
        let index = name.parse::<usize>().ok().filter(|_| value.is_array());
        value = index.map_or(&value[&name], |index| &value[index]);
        steps.push((index, name));
    }
    steps.into_iter().rfold(problem(error, kind_of(value)), |error, (index, name)| match index {
        Some(index) => error.in_item(index),
        None if names.contains(&name) => error.in_field(&name),
        None => error.in_entry(),
    })
}

pub(super) fn too_costly() -> DataError {
    DataError::new("the value does not fit the schema, and is too large or too deeply nested to find where")
}

fn problem(error: &ValidationError<'_>, found: Kind) -> DataError {
    if let Some(types) = wanted_types(error) {
        return DataError::expected(types.join(" or "), found);
    }
    match error.kind() {
        ValidationErrorKind::Required { property } => {
            DataError::new("it is required, and is missing").in_field(property.as_str().unwrap_or_default())
        }
        ValidationErrorKind::AdditionalProperties { unexpected }
        | ValidationErrorKind::UnevaluatedProperties { unexpected } => {
            DataError::unknown_field(unexpected.first().map_or("", String::as_str), "the object")
        }
        ValidationErrorKind::FalseSchema => DataError::expected("nothing", found),
        ValidationErrorKind::BacktrackLimitExceeded { .. } => {
            DataError::new("the schema's pattern backtracks too much on this string; simplify the pattern")
        }
        kind => DataError::expected(
            format_args!("a value that meets the schema's {:?}", kind.keyword()),
            format_args!("{found} that does not"),
        ),
    }
}

/// Goes into an `anyOf` or a `oneOf` while just one of its branches is for the value's type, as beside `null`.
fn likeliest<'e, 'v>(mut error: &'e ValidationError<'v>) -> &'e ValidationError<'v> {
    loop {
        let mut fitting = branches(error).filter(|branch| !is_wrong_type(branch, error));
        match (fitting.next(), fitting.next()) {
            (Some(only), None) => error = only,
            _ => return error,
        }
    }
}

/// The types that would have done, if the value's type is all that is wrong.
fn wanted_types(error: &ValidationError<'_>) -> Option<Vec<String>> {
    match error.kind() {
        ValidationErrorKind::Type { kind: TypeKind::Single(only) } => Some(vec![only.to_string()]),
        ValidationErrorKind::Type { kind: TypeKind::Multiple(set) } => {
            Some(set.iter().map(|it| it.to_string()).collect())
        }
        _ => {
            let here = |branch: &ValidationError<'_>| branch.instance_path() == error.instance_path();
            let types = branches(error).map(|branch| wanted_types(branch).filter(|_| here(branch)));
            let mut types = types.collect::<Option<Vec<_>>>()?.concat();
            types.sort();
            types.dedup();
            Some(types).filter(|types| !types.is_empty())
        }
    }
}

fn is_wrong_type(branch: &ValidationError<'_>, parent: &ValidationError<'_>) -> bool {
    branch.instance_path() == parent.instance_path() && wanted_types(branch).is_some()
}

/// The first error of each branch of an `anyOf` or a `oneOf` that none fits.
fn branches<'e>(error: &'e ValidationError<'_>) -> impl Iterator<Item = &'e ValidationError<'static>> {
    let context: &[_] = match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => context,
        _ => &[],
    };
    context.iter().filter_map(|errors| errors.first())
}

fn kind_of(value: &Value) -> Kind {
    match value {
        Value::Null => Kind::Null,
        Value::Bool(_) => Kind::Boolean,
        Value::Number(_) => Kind::Number,
        Value::String(_) => Kind::String,
        Value::Array(_) => Kind::Array,
        Value::Object(_) => Kind::Object,
    }
}
