//! The functions that a program can call.
//!
//! Of jaq's, only those are taken that behave as jq's do and quote no value in an error. Names that start with `_` are
//! the parts of others.

mod basics;
mod math;
mod paths;
mod regex;
mod strings;
mod time;

use jaq_core::data::JustLut;
use jaq_core::load::{self, parse::Def};
use jaq_core::native::Fun;

use crate::value::Value;
pub(crate) use paths::{ASSIGN, INSERT, UPDATE};
pub(crate) use regex::compile as compile_regex;

/// The types that jaq runs with.
pub(crate) type Data = JustLut<Value>;

/// Declares a function with one output, from its input and the values of its arguments.
macro_rules! function {
    ($name:expr, |$input:pat_param $(, $argument:ident)*| $output:expr) => {{
        let arity = <[&str]>::len(&[$(stringify!($argument)),*]);
        let run: jaq_core::RunPtr<$crate::library::Data> = |(mut context, input)| {
            let output = |$input: $crate::value::Value, [$($argument),*]: [$crate::value::Value; _]| $output;
            let mut arguments = std::array::from_fn(|_| context.pop_var());
            arguments.reverse();
            let output: $crate::value::Result = output(input, arguments);
            jaq_core::native::bome(output)
        };
        ($name, jaq_core::native::v(arity), jaq_core::Native::<$crate::library::Data>::new(run))
    }};
}
use function;

/// What is taken from jaq, by name. A list of what to leave out would let a new version add a way out of the record.
const FROM_JAQ: &str = "
    abs add all any arrays ascii_downcase ascii_upcase booleans ceil empty endswith error error_empty explode first
    floor getpath group_by isempty iterables key_values keys keys_unsorted last limit ltrim ltrimstr map max max_by
    max_by_or_empty min min_by min_by_or_empty nth nulls numbers objects path path_value paths range recurse repeat
    round rtrim rtrimstr scalars select skip sort sort_by startswith strings tostring trim unique unique_by until
    utf8bytelength values while";

fn is_taken(name: &str) -> bool {
    FROM_JAQ.split_ascii_whitespace().any(|taken| taken == name)
}

/// The functions that are written in jq. Each sees those before it, and all the [`natives`].
pub(crate) fn definitions() -> Vec<Def> {
    let own = load::parse(include_str!("definitions.jq"), |parser| parser.defs()).expect("the definitions parse");
    jaq_core::defs().chain(jaq_std::defs()).filter(|definition| is_taken(definition.name)).chain(own).collect()
}

/// The functions that are written in Rust.
pub(crate) fn natives() -> impl Iterator<Item = Fun<Data>> {
    let own = [basics::all(), math::all(), paths::all(), regex::all(), strings::all(), time::all()];
    jaq_core::funs().chain(jaq_std::base_funs()).filter(|(name, ..)| is_taken(name)).chain(own.into_iter().flatten())
}

/// The numbers of arguments with which `name` can be called, in order.
pub(crate) fn arities(name: &str) -> Vec<usize> {
    let defined = definitions().into_iter().map(|definition| (definition.name, definition.args.len()));
    let all = defined.chain(natives().map(|(name, arguments, _)| (name, arguments.len())));
    let mut arities: Vec<_> = all.filter(|(found, _)| *found == name).map(|(_, arity)| arity).collect();
    arities.sort_unstable();
    arities.dedup();
    arities
}
