//! Turns facts about the linked OpenCSD and the test environment into `cfg`s.

use std::env;

fn main() {
    println!("cargo::rustc-check-cfg=cfg(bundled, corpus, tools)");
    if env::var_os("DEP_OPENCSD_BUNDLED").is_some() {
        println!("cargo::rustc-cfg=bundled");
    }
    for (variable, cfg) in [("OPENCSD_CORPUS", "corpus"), ("OPENCSD_TEST_TOOLS", "tools")] {
        println!("cargo::rerun-if-env-changed={variable}");
        if env::var_os(variable).is_some_and(|value| !value.is_empty()) {
            println!("cargo::rustc-cfg={cfg}");
        }
    }
}
