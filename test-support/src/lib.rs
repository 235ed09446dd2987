//! Builds traces, programs and recordings for the tests.
