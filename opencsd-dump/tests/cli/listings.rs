//! `ranges`, `branches`, `packets` and `elements`, and the filters.

use serde_json::{Value, json};
use test_support::perf::aux;
use test_support::{instructions as count, sample};

use crate::run::{Run, address, dump, instructions, on, on_sample, sample_command, two_processes};

#[test]
fn the_ranges_of_the_sample_are_the_path_of_the_emulator() {
    let (ranges, expected) = (on_sample("ranges --json").objects(), sample::expected());
    let addresses =
        ranges.iter().flat_map(|r| (address(&r["start"])..address(&r["end"])).step_by(4));
    assert_eq!(sample::checksum(addresses), expected["checksum"]);
    assert_eq!(instructions(&ranges), expected["instructions"]);
    assert_eq!(
        ranges.iter().filter(|range| range["taken"] == false).count(),
        expected["not_taken"]
    );
    assert!(ranges.iter().map(|range| range["time"].as_u64().unwrap()).is_sorted());
    assert_eq!((&ranges[0]["function"], &ranges[0]["tid"]), (&json!("_start"), &expected["pid"]));
}

#[test]
fn branches_have_their_kinds_and_the_ends_of_the_trace_are_null() {
    let (branches, expected) = (on_sample("branches --json").objects(), sample::expected());
    let number = |kind: &str| branches.iter().filter(|branch| branch["kind"] == kind).count();
    for (kind, key) in [("call", "calls"), ("return", "returns"), ("syscall", "system_calls")] {
        // A branch at the end of a time slice has no target, but keeps its kind.
        assert_eq!(number(kind), expected[key], "{kind}");
    }
    let (first, last) = (&branches[0], branches.last().unwrap());
    assert_eq!((&first["kind"], &first["from"]), (&json!("trace-start"), &Value::Null));
    assert_eq!((&first["to_function"], &last["to"]), (&json!("_start"), &Value::Null));
}

#[test]
fn binary_and_function_narrow_a_listing() {
    let ranges =
        on_sample("ranges --json --binary primes --function print --function run").objects();
    let functions = &sample::expected()["functions"];
    let expected = functions["print"].as_u64().unwrap() + functions["run"].as_u64().unwrap();
    assert_eq!(instructions(&ranges), expected);

    let branches = on_sample("branches --json --function run").objects();
    let touches = |end: &str| branches.iter().filter(|branch| branch[end] == "run").count();
    assert!(touches("from_function") < branches.len() && touches("to_function") < branches.len());
    assert!(branches.iter().all(|b| b["from_function"] == "run" || b["to_function"] == "run"));

    on_sample("ranges --binary rimes").fails(1, &["--binary rimes", "summary"]);
    on_sample("branches --function prin").fails(1, &["--function prin"]);
}

#[test]
fn source_lines_include_inlined_functions() {
    let source = std::fs::read_to_string(sample::folder().join("primes.c")).unwrap();
    let line =
        |frame: &Value| source.lines().nth(frame["line"].as_u64().unwrap() as usize - 1).unwrap();
    let ranges = on_sample("ranges --json --source --function partition").objects();
    let inlined = ranges.iter().find(|range| range["source"][1].is_object()).unwrap();
    let (inner, outer) = (&inlined["source"][0], &inlined["source"][1]);
    assert_eq!(outer["function"], "partition");
    assert!(line(outer).contains(inner["function"].as_str().unwrap()), "{inlined}");
    let text = on_sample("ranges --source --function partition").stdout;
    assert!(text.contains(&format!(", inlined at sample/primes.c:{}\n", outer["line"])));
}

#[test]
fn filters_keep_their_part_of_the_path() {
    let scene = two_processes();
    let (slices, folder) = (scene.record().slices, scene.save());
    let total = |line: &str| instructions(&on(&folder, &format!("ranges --json {line}")).objects());
    let expected = |keep: &dyn Fn(&test_support::Slice) -> bool| {
        let kept = slices.iter().filter(|slice| keep(slice));
        kept.map(|slice| count(&scene.threads[slice.thread].path[slice.steps.clone()])).sum::<u64>()
    };
    assert_eq!(total("--pid 200"), expected(&|slice| slice.thread == 1));
    assert_eq!(total("--tid 100,200"), expected(&|_| true));
    assert_eq!(total("--cpu 1-4000000000"), expected(&|slice| slice.cpu > 0));
    assert_eq!(
        total("--cpu 0,2 --tid 100"),
        expected(&|slice| slice.cpu != 1 && slice.thread == 0)
    );
    let round_start = slices[4].time.start.min(slices[5].time.start);
    assert_eq!(
        total(&format!("--time {round_start}ns,")),
        expected(&|s| s.time.start >= round_start)
    );
    for filter in ["--pid 300", "--cpu 9", "--time 9999999,"] {
        for command in ["summary", "ranges", "packets", "elements"] {
            on(&folder, &format!("{command} {filter}")).fails(1, &["nothing passes"]);
        }
    }
}

#[test]
fn output_does_not_depend_on_jobs_or_on_how_the_input_arrives() {
    for command in ["summary --top 0", "ranges", "branches"] {
        let alone = on_sample(&format!("{command} -j 1")).stdout;
        assert!(alone.len() > 500 && alone == on_sample(&format!("{command} -j 5")).stdout);
    }
    let mut piped = dump("ranges - --symfs");
    piped.arg(sample::sysroot()).stdin(std::fs::File::open(sample::perf_data()).unwrap());
    assert!(Run::of(&mut piped).stdout == Run::of(&mut sample_command("ranges")).stdout);
}

#[test]
fn packets_need_no_code_and_elements_can_come_with_them() {
    let folder = two_processes().save();
    let packets = Run::of(dump("packets").arg(folder.perf_data()));
    assert_eq!((packets.status, packets.stderr.as_str()), (0, ""));
    let first = packets.stdout.lines().next().unwrap();
    assert!(first.starts_with("Idx:") && first.contains(";\tI_ASYNC : "), "{first}");
    assert!(packets.stdout.contains("\n# fragment 1\n"));

    let (elements, both) =
        (on(&folder, "elements").stdout, on(&folder, "elements --packets").stdout);
    assert!(both.lines().filter(|line| !line.contains('\t')).eq(elements.lines()));
    assert!(
        both.lines().filter(|line| !line.contains("OCSD_GEN_TRC_ELEM")).eq(packets.stdout.lines())
    );

    let sync = on(&folder, "packets --json").objects().remove(0);
    assert_eq!(
        (&sync["bytes"], &sync["fragment"]),
        (&json!("000000000000000000000080"), &json!(0))
    );
    let elements = on(&folder, "elements --json --pid 100").objects();
    let ranges = elements.iter().filter(|element| element["start"].is_string());
    assert_eq!(instructions(ranges), count(&two_processes().threads[0].path));
}

#[test]
fn a_gap_is_a_line_of_its_own() {
    let scene = two_processes();
    let mut perf = scene.record().perf;
    perf.aux(1 << 20, 0, aux::TRUNCATED);
    let folder = scene.save_as(&perf.file());
    for command in ["ranges", "branches", "packets", "elements"] {
        let run = on(&folder, &format!("{command} --json"));
        let gaps: Vec<_> = run.objects().into_iter().filter(|o| o["gap"].is_string()).collect();
        assert_eq!((gaps.len(), &gaps[0]["gap"]), (1, &json!("truncated")), "{command}");
        assert!(gaps[0].get("start").is_none() && gaps[0]["cpu"].is_u64());
        run.fails(0, &["warning: truncated: 1 gap"]);
        let strict = on(&folder, &format!("{command} --strict"));
        strict.fails(1, &["--strict"]);
        assert!(strict.stdout.contains("gap: truncated"));
    }
    assert_eq!(on(&scene.save(), "ranges --strict").status, 0);
}
