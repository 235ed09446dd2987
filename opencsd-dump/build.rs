//! Tells the tests which of them can run.

use std::env;

fn main() {
    println!("cargo::rustc-check-cfg=cfg(bundled, corpus, native, tools)");
    let is_set = |variable: &str| {
        println!("cargo::rerun-if-env-changed={variable}");
        env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
    };
    let cfgs = [
        ("bundled", !is_set("OPENCSD_NO_VENDOR")),
        ("corpus", is_set("OPENCSD_CORPUS")),
        ("native", env::var_os("HOST") == env::var_os("TARGET")),
        ("tools", is_set("OPENCSD_TEST_TOOLS")),
    ];
    for (cfg, _) in cfgs.iter().filter(|(_, enabled)| *enabled) {
        println!("cargo::rustc-cfg={cfg}");
    }
}
