//! Folds over a flow.
