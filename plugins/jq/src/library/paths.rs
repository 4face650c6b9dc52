//! Assignments, and the other functions that change a value by path.

use jaq_core::box_iter::box_once;
use jaq_core::compile::TermId;
use jaq_core::native::Fun;
use jaq_core::{Bind, Ctx, Cv, Native, ValX};

use super::{Data, function};
use crate::value::{Result, Value};

/// What `paths = value` is rewritten to call. No program can write this name, so none can redefine it.
pub(crate) const ASSIGN: &str = "!assign";
/// Likewise for `paths |= change`.
pub(crate) const UPDATE: &str = "!update";
/// Likewise for each member of `{name: value}`.
pub(crate) const INSERT: &str = "!insert";

pub(super) fn all() -> Vec<Fun<Data>> {
    vec![
        (ASSIGN, [Bind::Fun(()), Bind::Var(())].into(), Native::<Data>::new(|call| box_once(assign(call)))),
        (UPDATE, [Bind::Fun(()), Bind::Fun(())].into(), Native::<Data>::new(|call| box_once(update(call)))),
        ("del", [Bind::Fun(())].into(), Native::<Data>::new(|call| box_once(delete(call)))),
        function!(INSERT, |_, object, name, value| insert(object, name, value)),
        function!("setpath", |mut value, path, new| value.set_path(path.as_items()?, new).map(|()| value)),
        function!("delpaths", |mut value, paths| {
            let paths = paths.as_items()?.iter().map(Value::as_items).collect::<Result<Vec<_>>>()?;
            value.delete_paths(&paths).map(|()| value)
        }),
    ]
}

fn insert(mut object: Value, name: Value, value: Value) -> Result {
    name.as_text().map_err(|_| name.is_not("a member's name"))?;
    object.set_path(&[name], value).map(|()| object)
}

fn assign((mut context, mut value): Cv<'_, Data>) -> ValX<'_, Value> {
    let new = context.pop_var();
    for path in find(context.pop_fun(), &value)? {
        value.set_path(&path, new.clone())?;
    }
    Ok(value)
}

/// The first output of the change replaces what a path leads to. If there is none, that is deleted at the end.
fn update((mut context, mut value): Cv<'_, Data>) -> ValX<'_, Value> {
    let (change, scope) = context.pop_fun();
    let paths = find(context.pop_fun(), &value)?;
    let mut doomed = Vec::new();
    for path in &paths {
        let new = change.run((scope.clone(), value.get_path(path)?)).next();
        match new {
            Some(new) => value.set_path(path, new?)?,
            None => doomed.push(path.as_slice()),
        }
    }
    if !doomed.is_empty() {
        value.delete_paths(&doomed)?;
    }
    Ok(value)
}

fn delete((mut context, mut value): Cv<'_, Data>) -> ValX<'_, Value> {
    let paths = find(context.pop_fun(), &value)?;
    value.delete_paths(&paths.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    Ok(value)
}

/// All the paths are found before any is changed, so that nothing else holds the value, and it changes in place.
fn find<'a>((paths, scope): (TermId, Ctx<'a, Data>), value: &Value) -> ValX<'a, Vec<Vec<Value>>, Value> {
    let mut found = Vec::new();
    for output in paths.paths((scope, (value.clone(), Default::default()))) {
        let mut path: Vec<_> = output?.1.iter().cloned().collect();
        path.reverse();
        found.push(path);
    }
    Ok(found)
}
