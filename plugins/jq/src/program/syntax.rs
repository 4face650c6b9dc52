//! Looks through a program's syntax tree, and rewrites what jaq would run differently from jq.

use std::mem;

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{self, BinaryOp, Pattern};
use jaq_core::path::{Part, Path};

use crate::library::{ASSIGN, INSERT, UPDATE};

pub(super) type Term<'s> = parse::Term<&'s str>;

/// Holds the right side of an assignment. No program can write this name.
const OPERAND: &str = "$!operand";

/// Calls `visitor` on each term within `term`, and then on `term`.
pub(super) fn visit<'s>(term: &mut Term<'s>, visitor: &mut dyn FnMut(&mut Term<'s>)) {
    for child in children(term) {
        visit(child, visitor);
    }
    visitor(term);
}

fn children<'t, 's>(term: &'t mut Term<'s>) -> Vec<&'t mut Term<'s>> {
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Var(_) | Term::Break(_) | Term::Arr(None) => Vec::new(),
        Term::Arr(Some(inner)) | Term::Neg(inner) | Term::Label(_, inner) => vec![inner],
        Term::Str(_, parts) => {
            parts.iter_mut().filter_map(|part| if let StrPart::Term(term) = part { Some(term) } else { None }).collect()
        }
        Term::Obj(members) => members.iter_mut().flat_map(|(name, value)| [name].into_iter().chain(value)).collect(),
        Term::BinOp(left, BinaryOp::Pipe(Some(pattern)), right) => {
            [&mut **left, right].into_iter().chain(names_in(pattern)).collect()
        }
        Term::BinOp(left, _, right) => vec![left, right],
        Term::Fold(_, source, pattern, arguments) => {
            [&mut **source].into_iter().chain(names_in(pattern)).chain(arguments).collect()
        }
        Term::TryCatch(body, handler) => [&mut **body].into_iter().chain(handler.as_deref_mut()).collect(),
        Term::IfThenElse(branches, otherwise) => {
            branches.iter_mut().flat_map(|(test, then)| [test, then]).chain(otherwise.as_deref_mut()).collect()
        }
        Term::Def(definitions, body) => definitions.iter_mut().map(|it| &mut it.body).chain([&mut **body]).collect(),
        Term::Call(_, arguments) => arguments.iter_mut().collect(),
        Term::Path(start, path) => {
            let steps = path.0.iter_mut().flat_map(|(step, _)| match step {
                Part::Index(index) => [Some(index), None],
                Part::Range(from, to) => [from.as_mut(), to.as_mut()],
            });
            [&mut **start].into_iter().chain(steps.flatten()).collect()
        }
    }
}

/// The terms that compute the names in an object's pattern.
fn names_in<'t, 's>(pattern: &'t mut Pattern<&'s str>) -> Vec<&'t mut Term<'s>> {
    match pattern {
        Pattern::Var(_) => Vec::new(),
        Pattern::Arr(items) => items.iter_mut().flat_map(names_in).collect(),
        Pattern::Obj(members) => {
            members.iter_mut().flat_map(|(name, inner)| [name].into_iter().chain(names_in(inner))).collect()
        }
    }
}

/// Makes an assignment find its paths first, and then set each, as jq does.
///
/// jaq updates as it walks, so `(.email | strings) |= sha256` would add `"email": null` to a record that has none.
pub(super) fn assign_by_path(term: &mut Term<'_>) {
    let Term::BinOp(left, operator, right) = term else { return };
    let combine = match operator {
        BinaryOp::Assign | BinaryOp::Update => None,
        BinaryOp::UpdateMath(math) => Some(BinaryOp::Math(*math)),
        BinaryOp::UpdateAlt => Some(BinaryOp::Alt),
        _ => return,
    };
    let (paths, right) = (mem::take(&mut **left), mem::take(&mut **right));
    *term = match combine {
        None if matches!(operator, BinaryOp::Assign) => Term::Call(ASSIGN, vec![paths, right]),
        None => Term::Call(UPDATE, vec![paths, right]),
        Some(combine) => {
            let change = Term::BinOp(Term::Id.into(), combine, Term::Var(OPERAND).into());
            let update = Term::Call(UPDATE, vec![paths, change]);
            Term::BinOp(right.into(), BinaryOp::Pipe(Some(Pattern::Var(OPERAND))), update.into())
        }
    };
}

/// Makes `{a: 1, b: 2}` add its members to one object. jaq would make an object of each, and merge them from the right.
pub(super) fn build_objects_in_place(term: &mut Term<'_>) {
    let Term::Obj(members) = term else { return };
    *term = mem::take(members).into_iter().fold(Term::Obj(Vec::new()), |object, member| {
        let (name, value) = match member {
            (name, Some(value)) => (name, value),
            (Term::Var(variable), None) => (Term::Str(None, vec![StrPart::Str(&variable[1..])]), Term::Var(variable)),
            (name, None) => (name.clone(), Term::Path(Term::Id.into(), Path::from(Part::Index(name)))),
        };
        Term::Call(INSERT, vec![object, name, value])
    });
}

/// Whether `term` may look at its input. In doubt, it does.
pub(super) fn reads_input(term: &mut Term<'_>) -> bool {
    match term {
        Term::BinOp(left, BinaryOp::Pipe(None), _) => reads_input(left),
        Term::Call(name, _) if ["null", "true", "false", "now", "tombstone"].contains(name) => false,
        Term::Id | Term::Recurse | Term::Call(..) | Term::Def(..) | Term::IfThenElse(_, None) => true,
        Term::BinOp(_, BinaryOp::Assign | BinaryOp::Update | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt, _) => true,
        Term::Obj(members) if members.iter().any(|member| matches!(member, (Term::Str(..), None))) => true,
        _ => children(term).into_iter().any(reads_input),
    }
}
