//! Lets a handler's signature describe its route, so that the document cannot differ from the code.

use axum::extract::{Path, State};

use super::Operation;

/// An argument of a handler.
pub(in crate::api) trait HandlerArgument {
    /// Adds what the argument reads from the query or the body.
    fn describe(_operation: &mut Operation<'_>) {}
}

/// What a handler returns.
pub(in crate::api) trait Output {
    /// Adds the answers that it can be.
    fn describe(operation: &mut Operation<'_>);
}

/// An async function whose arguments are all [`HandlerArgument`]s, and which returns an [`Output`].
pub(in crate::api) trait Described<Arguments> {
    fn describe(operation: &mut Operation<'_>);
}

impl<T> HandlerArgument for State<T> {}

/// The route's path names its parameters.
impl<T> HandlerArgument for Path<T> {}

macro_rules! describe_functions_of {
    ($($argument:ident),*) => {
        impl<Function, Call, $($argument: HandlerArgument),*> Described<($($argument,)*)> for Function
        where
            Function: FnOnce($($argument),*) -> Call,
            Call: Future<Output: Output>,
        {
            fn describe(operation: &mut Operation<'_>) {
                $($argument::describe(operation);)*
                Call::Output::describe(operation);
            }
        }
    };
}

describe_functions_of!();
describe_functions_of!(A);
describe_functions_of!(A, B);
describe_functions_of!(A, B, C);
describe_functions_of!(A, B, C, D);
describe_functions_of!(A, B, C, D, E);
describe_functions_of!(A, B, C, D, E, F);
describe_functions_of!(A, B, C, D, E, F, G);
