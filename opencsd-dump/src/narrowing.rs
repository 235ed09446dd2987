//! `--binary` and `--function`, which narrow a listing to some of the code.

use anyhow::bail;
use opencsd::binaries::{Binary, BuildId, Function, Mapping};

#[derive(clap::Args, Debug)]
pub struct Narrowing {
    /// Keep what lies in this binary: its file name, recorded path or build ID; may be repeated
    #[arg(long, value_name = "NAME")]
    binary: Vec<String>,

    /// Keep what lies in this function, by its plain or mangled name; may be repeated
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
}

impl Narrowing {
    /// Whether the instruction at a run-time address is wanted.
    pub fn keeps(&self, mapping: Option<&Mapping>, address: u64) -> bool {
        let function = || mapping?.binary().function(mapping?.link_address(address)?);
        let is_binary = |name: &String| mapping.is_some_and(|m| names_binary(name, m.binary()));
        let is_function = |name: &String| function().is_some_and(|f| names_function(name, f));
        (self.binary.is_empty() || self.binary.iter().any(is_binary))
            && (self.function.is_empty() || self.function.iter().any(is_function))
    }

    /// Fails if the narrowing has left nothing.
    pub fn check(&self, has_lines: bool) -> anyhow::Result<()> {
        let binaries = self.binary.iter().map(|name| format!("--binary {name}"));
        let functions = self.function.iter().map(|name| format!("--function {name}"));
        let options: Vec<_> = binaries.chain(functions).collect();
        if !has_lines && !options.is_empty() {
            bail!("nothing that ran passes {}; `summary` lists what ran", options.join(" "));
        }
        Ok(())
    }
}

/// Whether `name` is a binary's recorded path, the end of that path, or its build ID.
pub fn names_binary(name: &str, binary: &Binary) -> bool {
    is_name_of(name, binary.path(), binary.build_id())
}

pub fn is_name_of(name: &str, path: &str, build_id: Option<BuildId>) -> bool {
    // Recorders pad or cut every ID to 40 digits.
    let recorded = |digits: &str| format!("{digits:0<40.40}").to_ascii_lowercase();
    let is_id = |id: BuildId| recorded(&id.to_string()) == recorded(name);
    let before = path.strip_suffix(name);
    before.is_some_and(|before| before.is_empty() || before.ends_with('/'))
        || build_id.is_some_and(is_id)
}

/// A C++ function's parameters may be left out.
fn names_function(name: &str, function: &Function) -> bool {
    let after = function.name().strip_prefix(name);
    after.is_some_and(|after| after.is_empty() || after.starts_with('('))
        || function.mangled_name() == name
}
