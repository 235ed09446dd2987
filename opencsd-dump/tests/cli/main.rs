//! The command line's contract: what it prints, where, and with which exit status.

mod failures;
mod generate;
mod known_paths;
mod listings;
mod manual;
mod output;
mod run;
mod summary;
mod usage;
