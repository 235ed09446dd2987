//! Kernel code: linking a module's branches, and names from kallsyms.

use std::fs;

use opencsd::binaries::Finder;
use opencsd::flow::{Event, Options};
use opencsd::perf::PerfFile;
use test_support::opcodes::a64::{NOP, RET};
use test_support::opcodes::words;
use test_support::perf::PerfData;
use test_support::{Elf, Encoder, Exit, Folder, Step, Unit, frames};

const LINKED: u64 = 0xffff_8000_0800_0000;
const LOADED: u64 = LINKED + 0x40_0000;
const MODULE: u64 = 0xffff_8000_0700_0000;

/// Records kernel code that ran, and lists the function of each range and the cause of each gap.
fn decode(folder: &Folder, path: &[(u64, u32, Exit)]) -> Vec<String> {
    let unit = Unit::etmv4();
    let step = |&(start, count, exit)| Step { level: 1, ..Step::a64(start, count, exit) };
    let trace = Encoder::new(unit).run(&Vec::from_iter(path.iter().map(step))).finish();
    let mut perf = PerfData::new(unit, [0]);
    perf.kernel_mmap(LOADED, 0x1000, LOADED, "[kernel.kallsyms]_text");
    perf.kernel_mmap(MODULE, 0x1000, 0, "[my_driver]");
    perf.trace(&frames::format(&[(unit.legacy_id(0).trace_id, trace)]), 0);
    let file = PerfFile::open(folder.write("recording/data", perf.file())).unwrap();
    let recording = file.recording(&Finder::new().symfs(folder.symfs()).symdir(folder.path()));
    let name = |event| match event {
        Event::Range(range) => {
            let mapping = range.mapping().unwrap();
            let function = mapping.binary().function(mapping.link_address(range.start())?);
            Some(function.map_or("?", |function| function.name()).to_owned())
        }
        Event::Gap(gap) => Some(gap.cause().to_string()),
        _ => None,
    };
    recording.unwrap().flow(&Options::new()).map(Result::unwrap).filter_map(name).collect()
}

fn vmlinux() -> Elf {
    Elf::vmlinux(LINKED, &words(&[NOP, NOP, NOP, RET]))
}

#[test]
fn kallsyms_names_the_code_of_kcore_and_of_a_stripped_vmlinux() {
    let kallsyms = format!(
        "{LOADED:x} T _text\r\n{:x} t helper\r\n{MODULE:x} t probe\t[my_driver]\r\n",
        LOADED + 8
    );
    let path = [(LOADED + 8, 2, Exit::Return), (MODULE, 1, Exit::Return)];

    let folder = Folder::new();
    folder.write("recording/kcore_dir/kallsyms", kallsyms);
    folder.install("/vmlinux", Elf { symbols: Vec::new(), ..vmlinux() }.bytes());
    assert_eq!(decode(&folder, &path[..1]), ["helper"]);

    fs::remove_file(folder.symfs().join("vmlinux")).unwrap();
    let kcore = Elf::kcore(MODULE, &words(&[RET])).code("kernel", LOADED, &vmlinux().code[0].bytes);
    folder.write("recording/kcore_dir/kcore", kcore.bytes());
    assert_eq!(decode(&folder, &path), ["helper", "probe"]);
}

#[test]
#[cfg_attr(not(tools), ignore = "needs OPENCSD_TEST_TOOLS")]
fn a_module_s_calls_lead_to_its_other_sections_the_kernel_or_a_gap() {
    let source = "
        .text
        probe: bl rare; bl exported; bl in_another_module; ret
        .section .init.text, \"ax\"
        freed: nop; nop; nop; ret
        .section .text.unlikely, \"ax\"
        rare: nop; ret
    ";
    let path = [
        (MODULE, 1, Exit::Call),
        (MODULE + 16, 2, Exit::Return),
        (MODULE + 4, 1, Exit::Call),
        (LOADED + 8, 2, Exit::Return),
        (MODULE + 8, 1, Exit::Call),
        (MODULE + 0x10_0000, 1, Exit::Return),
        (MODULE + 12, 1, Exit::Return),
    ];
    for pack in ["true", "gzip my-driver.ko", "zstd --rm my-driver.ko"] {
        let folder = Folder::new();
        folder.install("/vmlinux", vmlinux().function("exported", LINKED + 8, 8).bytes());
        folder.write("driver.s", source);
        folder.run("aarch64-linux-gnu-as driver.s -o my-driver.ko");
        folder.run(pack);
        let expected = ["probe", "rare", "probe", "exported", "probe", "unreadable-code", "probe"];
        assert_eq!(decode(&folder, &path), expected, "{pack}");
    }
}
