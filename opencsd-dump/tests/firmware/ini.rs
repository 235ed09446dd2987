//! The `.ini` files of a snapshot as people write them, and what is said of their mistakes.

use std::fs;

use opencsd::{Architecture, Profile, snapshot};

use crate::rig::{Firmware, INI_FILES, edit, open, ranges};

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

#[test]
fn every_way_of_writing_gives_the_same_path() {
    let styles: [fn(&str) -> String; 14] = [
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| format!("\u{feff}{text}"),
        |text| text.trim_end().to_owned(),
        |text| text.to_uppercase(),
        |text| text.to_lowercase(),
        |text| text.replace('=', " \t= ").replace('[', "[ ").replace(']', " ]").replace('(', " ("),
        |text| each_line(text, |line| format!("\n \t{line} \t\n")),
        |text| each_line(text, |line| format!("; [old]\n# name=old\n{line} ; file=old.bin")),
        |text| {
            each_line(text, |line| {
                if line.contains('=') { line.replace('=', "=\"") + "\"" } else { line.into() }
            })
        },
        |text| text.replace("file=", "file=.\\"),
        |text| text.replace("file=", "file=C:\\Users\\me\\snapshot\\"),
        |text| {
            text.replace("=0x08000000", "=134217728")
                .replace("(0x004)", "")
                .replace("0x078", "id:0x78, size:32")
        },
        |text| {
            format!("[notes]\nauthor=me\n{text}colour=red\n")
                .replace("cpu_0=etm_0\ncolour=red", "cpu_0=etm_0")
        },
    ];
    let firmware = Firmware::new(1);
    for style in styles {
        let folder = firmware.save();
        let texts =
            INI_FILES.map(|(name, text)| fs::read_to_string(folder.write(name, style(text))));
        let recording = open(&folder);
        assert!(ranges(&recording) == firmware.ranges(), "{texts:?}");
        assert_eq!(recording.units()[0].config.profile(), Profile::M, "{texts:?}");
        assert!(recording.warnings().is_empty(), "{:?}", recording.warnings());
    }
}

#[test]
fn files_are_found_as_on_windows() {
    let firmware = Firmware::new(1);
    let folder = firmware.save();
    folder.write("Images/My Code #2/Flash.BIN", &firmware.program.code);
    edit(&folder, "cpu.ini", "flash.bin", "\"images\\my code #2\\flash.bin\"");
    fs::remove_file(folder.path().join("flash.bin")).unwrap();
    let index = folder.path().join("Snapshot.INI");
    fs::rename(folder.path().join("snapshot.ini"), &index).unwrap();
    for path in [folder.path(), &index] {
        assert!(snapshot::is_snapshot(path));
        assert!(ranges(&snapshot::open(path).unwrap()) == firmware.ranges());
    }
    assert!(
        !snapshot::is_snapshot(folder.symfs())
            && !snapshot::is_snapshot(folder.path().join("trace.bin"))
    );
}

#[test]
fn cores_that_we_do_not_know_still_decode() {
    let cases = [
        ("Cortex-M99", Architecture::V8, Profile::M, false),
        ("ARMv7E-M", Architecture::V7, Profile::M, false),
        ("Cortex-X9", Architecture::Aa64, Profile::A, false),
        ("Oryon", Architecture::Aa64, Profile::A, true),
    ];
    let firmware = Firmware::new(1);
    for (name, architecture, profile, warns) in cases {
        let folder = firmware.save();
        edit(&folder, "cpu.ini", "Cortex-M55", name);
        let recording = open(&folder);
        let config = &recording.units()[0].config;
        assert_eq!((config.architecture(), config.profile()), (architecture, profile), "{name}");
        assert!(ranges(&recording) == firmware.ranges(), "{name}");
        let warnings = recording.warnings().concat();
        assert_eq!(warnings.contains("cpu.ini:4: the core type `Oryon` is not known"), warns);
    }
}

#[test]
fn errors_name_the_file_and_the_line() {
    let cases = [
        ("snapshot.ini", "1.0", "2.0", "2: version `2.0` is not known"),
        ("snapshot.ini", "[snapshot]\n", "", "1: this entry comes before any [section]"),
        ("snapshot.ini", "[trace]", "[trace", "6: expected `[section]` or `key=value`"),
        ("snapshot.ini", "[device_list]", "[devices]", "1: there is no [device_list] section"),
        ("snapshot.ini", "etm.ini", "lost.ini", "5: cannot read `lost.ini`"),
        ("snapshot.ini", "etm.ini", "cpu.ini", "5: two devices are called `cpu_0`"),
        ("snapshot.ini", "=trace.ini", "=", "6: [trace] needs `metadata=`"),
        ("cpu.ini", "name=cpu_0", "name: cpu_0", "2: expected `[section]` or `key=value`"),
        ("cpu.ini", "class", "c\0l\0", "3: this is not UTF-8 text"),
        ("cpu.ini", "address", "adress", "5: [dump] needs `address=`"),
        ("cpu.ini", "0x08000000", "08000000", "7: address is `08000000`, which is no"),
        ("cpu.ini", "0x08000000", "0x10000000000000000", "7: address is `0x1000"),
        ("cpu.ini", "[dump]", "[dump]\nspace=EL5", "6: `EL5` is none of ANY, S, N"),
        ("etm.ini", "ETM4", "MTB", "4: `MTB` cannot be decoded"),
        ("etm.ini", "TRCIDR0", "TRCIDRO", "5: ETMv4 needs the register TRCIDR0"),
        ("etm.ini", "=0x280006e1", "=280006e1", "8: TRCIDR0(0x078) is `280006e1`"),
        ("etm.ini", "=0x4\n", "=0x100000000\n", "10: TRCIDR2 has 32 bits"),
        ("etm.ini", "=0x4\n", "=0x4\nTRCIDR8=99999\n", "11: TRCIDR8 gives a speculation depth"),
        ("etm.ini", "=0x10", "=0x70", "2: trace ID 0x70 is not valid"),
        ("trace.ini", "=buffer0", "=buffer1", "2: there is no [buffer1] section"),
        ("trace.ini", "trace.bin", "lost.bin", "5: cannot read `lost.bin`"),
        ("trace.ini", "trace.bin", "trace.bin, ./trace.bin", "5: `./trace.bin` is listed twice"),
        ("trace.ini", "coresight", "tpiu", "6: `tpiu` is no format"),
        ("trace.ini", "etm_0=etb", "etm_1=etb", "3: [source_buffers] gives `etb` no listed device"),
    ];
    let firmware = Firmware::new(1);
    for (name, from, to, expected) in cases {
        let folder = firmware.save();
        edit(&folder, name, from, to);
        let message = snapshot::open(folder.path()).unwrap_err().to_string();
        let expected = format!("{}:{expected}", folder.path().join(name).display());
        assert!(message.starts_with(&expected), "{message}\nexpected {expected}");
    }
}

#[test]
fn a_huge_file_is_refused() {
    let folder = Firmware::new(1).save();
    folder.write("cpu.ini", "\n".repeat((4 << 20) + 1));
    let message = snapshot::open(folder.path()).unwrap_err().to_string();
    assert!(message.ends_with("cpu.ini:1: the file is larger than 4 MiB"), "{message}");
}

#[test]
fn flaws_that_leave_something_to_decode_are_warnings() {
    let cases = [
        ("cpu.ini", "flash.bin", "lost.bin", "cpu.ini:6: cannot read `lost.bin`"),
        (
            "cpu.ini",
            "[dump]",
            "[dump]\nlength=0x100000",
            "cpu.ini:7: `flash.bin` ends before the dump",
        ),
        ("trace.ini", "cpu_0=", "cpu0=", "cpu.ini:2: [core_trace_sources] gives `cpu_0` no source"),
        ("trace.ini", "coresight", "source_data", "trace.ini:6: the trace looks formatted"),
        (
            "trace.ini",
            "etm_0=etb",
            "etm_0=etb,etr",
            "trace.ini:8: no listed buffer is called `etr`",
        ),
    ];
    for (name, from, to, expected) in cases {
        let folder = Firmware::new(1).save();
        edit(&folder, name, from, to);
        let warnings = open(&folder).warnings().to_vec();
        assert!(matches!(&warnings[..], [only] if only.contains(expected)), "{warnings:?}");
    }
}
