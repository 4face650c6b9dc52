//! An SDK's packed export agrees with its `transform`.
