//! Starts the programs that Cargo built, also when the tests run under an emulator.

use std::env;
use std::ffi::OsStr;
use std::process::Command;

/// A command for `program`, behind the `CARGO_TARGET_*_RUNNER` that runs this test, if any.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let prefix = format!("CARGO_TARGET_{}_", env::consts::ARCH.to_uppercase());
    let runner =
        env::vars().find(|(name, _)| name.starts_with(&prefix) && name.ends_with("_RUNNER"));
    let runner = runner.map(|(_, runner)| runner).unwrap_or_default();
    let mut words = runner.split_whitespace().map(OsStr::new).chain([program.as_ref()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}
