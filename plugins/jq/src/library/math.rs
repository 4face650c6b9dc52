//! The functions of floats.

use jaq_core::native::Fun;

use super::{Data, function};

/// Declares functions of their input.
macro_rules! unary {
    ($($name:literal => $calculate:expr),* $(,)?) => {
        [$(function!($name, |number| Ok($calculate(number.as_float()?).into()))),*]
    };
}

/// Declares functions of their two arguments.
macro_rules! binary {
    ($($name:literal => $calculate:expr),* $(,)?) => {
        [$(function!($name, |_, left, right| Ok($calculate(left.as_float()?, right.as_float()?).into()))),*]
    };
}

pub(super) fn all() -> Vec<Fun<Data>> {
    let constants = [function!("nan", |_| Ok(f64::NAN.into())), function!("infinite", |_| Ok(f64::INFINITY.into()))];
    let tests = [
        function!("isnan", |value| Ok(value.as_float().is_ok_and(f64::is_nan).into())),
        function!("isinfinite", |value| Ok(value.as_float().is_ok_and(f64::is_infinite).into())),
        function!("isnormal", |value| Ok(value.as_float().is_ok_and(f64::is_normal).into())),
    ];
    let unary = unary! {
        "fabs" => f64::abs, "trunc" => f64::trunc, "rint" => f64::round_ties_even, "nearbyint" => f64::round_ties_even,
        "sqrt" => f64::sqrt, "cbrt" => f64::cbrt, "exp" => f64::exp, "exp2" => f64::exp2, "expm1" => f64::exp_m1,
        "log" => f64::ln, "log2" => f64::log2, "log10" => f64::log10, "log1p" => f64::ln_1p,
        "sin" => f64::sin, "cos" => f64::cos, "tan" => f64::tan,
        "asin" => f64::asin, "acos" => f64::acos, "atan" => f64::atan,
        "sinh" => f64::sinh, "cosh" => f64::cosh, "tanh" => f64::tanh,
        "asinh" => f64::asinh, "acosh" => f64::acosh, "atanh" => f64::atanh,
    };
    let binary = binary! {
        "pow" => f64::powf, "atan2" => f64::atan2, "hypot" => f64::hypot, "copysign" => f64::copysign,
        "fmin" => f64::min, "fmax" => f64::max, "fmod" => std::ops::Rem::rem,
    };
    constants.into_iter().chain(tests).chain(unary).chain(binary).collect()
}
