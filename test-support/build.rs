//! Sets `cfg(tools)` when the tests may run outside programs.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(tools)");
    println!("cargo::rerun-if-env-changed=OPENCSD_TEST_TOOLS");
    if std::env::var_os("OPENCSD_TEST_TOOLS").is_some_and(|value| !value.is_empty()) {
        println!("cargo::rustc-cfg=tools");
    }
}
