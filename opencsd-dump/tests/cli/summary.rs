//! `summary`.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use test_support::{instructions as count, sample};

use crate::run::{instructions, on, on_sample, two_processes};

#[test]
fn the_sample_has_the_totals_of_the_emulator() {
    let (summary, expected) =
        (on_sample("--json --source --top 0").objects().remove(0), sample::expected());
    for key in ["instructions", "ranges"] {
        assert_eq!(summary[key], expected[key]);
    }
    let (pid, total) = (&expected["pid"], &expected["instructions"]);
    let thread = json!({ "pid": pid, "tid": pid, "name": "primes", "instructions": total });
    assert_eq!(summary["threads"], json!([thread]));
    assert_eq!(summary["binaries"][0]["path"], sample::PROGRAM);
    assert_eq!((&summary["gaps"], &summary["missing_binaries"]), (&json!([]), &json!([])));

    let totals = |list: &Value, key: &str| {
        let mut totals = BTreeMap::<String, u64>::new();
        for entry in list.as_array().unwrap() {
            *totals.entry(entry[key].as_str().unwrap().into()).or_default() +=
                instructions([entry]);
        }
        json!(totals)
    };
    assert_eq!(totals(&summary["functions"], "name"), expected["functions"]);
    assert_eq!(summary["functions"][0]["name"], "digit_sum");
    assert_eq!(totals(&summary["lines"], "file"), json!({ "sample/primes.c": total }));
}

#[test]
fn the_text_is_the_default_and_top_shortens_it() {
    let run = on_sample("--top 2");
    assert_eq!((run.status, run.stderr.as_str()), (0, ""));
    assert!(run.stdout.starts_with("361,177 instructions in 81,445 ranges"), "{}", run.stdout);
    let functions = "  180,963  50.1%  digit_sum (primes)\n   63,848  17.7%  is_prime (primes)\n";
    assert!(run.stdout.ends_with(functions), "{}", run.stdout);
    assert_eq!(run.stdout, on_sample("summary --top 2").stdout);
}

#[test]
fn a_missing_binary_is_named_with_its_cost_and_the_remedy() {
    let scene = two_processes();
    let folder = scene.save();
    fs::remove_file(folder.symfs().join("bin/second")).unwrap();
    let id: String =
        scene.threads[1].binaries[0].build_id.iter().map(|b| format!("{b:02x}")).collect();

    let run = on(&folder, "--json");
    let summary = run.objects().remove(0);
    assert_eq!(summary["instructions"], count(&scene.threads[0].path));
    let [missing] = &summary["missing_binaries"].as_array().unwrap()[..] else {
        panic!("{summary}")
    };
    assert_eq!((&missing["path"], &missing["build_id"]), (&json!("/bin/second"), &json!(id)));
    assert!(missing["bytes"].as_u64().unwrap() > 100);
    assert_eq!(summary["gaps"][0]["cause"], "unreadable-code");

    for command in ["--json", "ranges", "branches", "elements"] {
        let run = on(&folder, command);
        run.fails(0, &["/bin/second", &id, "--symfs"]);
        assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
        on(&folder, &format!("{command} --strict")).fails(1, &["--strict"]);
    }
    let text = on(&folder, "").stdout;
    assert!(
        text.contains("/bin/second") && text.contains(&id) && text.contains("--symfs"),
        "{text}"
    );
}

#[test]
fn names_stay_text() {
    let mut scene = two_processes();
    scene.threads[0].name = "a\x1b[2J\n\"b".into();
    scene.threads[0].binaries[0].path = "/bin/\x1b[31m\r\"x".into();
    scene.threads[1].binaries[0].path = "/bin/\x07\u{202e}y".into();
    let folder = scene.save();
    fs::remove_file(folder.symfs().join("bin/\x07\u{202e}y")).unwrap();
    for command in ["summary", "ranges", "branches"] {
        let run = on(&folder, command);
        let printed = run.stdout + &run.stderr;
        assert!(printed.contains("[31m") && !printed.contains(['\x1b', '\r', '\x07', '\u{202e}']));
        let objects = on(&folder, &format!("{command} --json")).objects();
        assert!(json!(objects).to_string().contains(r#""/bin/\u001b[31m\r\"x""#));
    }
}
