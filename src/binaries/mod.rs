//! Finding the code that ran.
