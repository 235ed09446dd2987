//! Arguments.

use crate::run::{Run, dump, on_sample};

#[test]
fn wrong_usage_has_status_2() {
    Run::of(&mut dump("")).fails(2, &["Usage"]);
    Run::of(&mut dump("ranges")).fails(2, &["<INPUT>"]);
    Run::of(&mut dump("x --symfs no-such-folder")).fails(2, &["no-such-folder"]);
    Run::of(&mut dump("x -k no-such-file")).fails(2, &["no-such-file"]);
    on_sample("rangse").fails(2, &["rangse", "ranges"]);
    for wrong in
        ["--cpu x", "--cpu 3-1", "--time 5", "--time 0, --timeless", "-j many", "--top 3 ranges"]
    {
        on_sample(wrong).fails(2, &[]);
    }
}

#[test]
fn common_options_may_come_before_the_command() {
    assert_eq!(on_sample("--json --cpu 1 info").objects(), on_sample("info --json").objects());
    assert_eq!(
        on_sample("--cpu 1 summary --json").objects(),
        on_sample("--json --cpu 1").objects()
    );
}

#[test]
fn the_version_names_the_library() {
    let version = Run::of(&mut dump("--version")).stdout;
    assert!(version.starts_with(concat!("opencsd-dump ", env!("CARGO_PKG_VERSION"))));
    let library = if cfg!(bundled) { "OpenCSD 1.8.0 (bundled)" } else { "(system)" };
    assert!(version.contains(library), "{version}");
}
