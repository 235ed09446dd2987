//! `info`: what was recorded.

use std::fmt::Display;
use std::io::{self, Write};

use opencsd::perf::{PerfFile, Pmu, Trace};
use opencsd::{Config, Printable, Recording};
use serde_json::{Map, Value, json};

use crate::args::Common;
use crate::input::{InputArg, Source};

/// The options that bear on the description.
#[derive(Clone, Copy, Default)]
struct Style {
    json: bool,
    timeless: bool,
}

impl Style {
    fn timing(self, is_timeless: bool) -> &'static str {
        match (is_timeless, self.timeless) {
            (true, _) => "timeless",
            (false, true) => "with timestamps, which --timeless ignores",
            (false, false) => "with timestamps",
        }
    }
}

/// A source of trace, as one line of the table.
struct Row<'a> {
    cpu: Option<u32>,
    name: Option<&'a str>,
    trace_id: Option<u8>,
    config: Option<&'a Config>,
    problem: Option<&'a str>,
}

pub fn run(arg: &InputArg, common: &Common) -> anyhow::Result<()> {
    let source = common.source(&arg.input)?;
    let style = Style { json: common.json, timeless: common.timeless };
    common.write(|out| {
        Ok(match &source {
            Source::Perf(file) => perf(file, style, out),
            Source::Snapshot(snapshot) => recording(snapshot, style, out),
            Source::Raw(capture) => recording(&capture.recording()?, style, out),
        }?)
    })
}

/// Describes a perf.data, with or without CoreSight trace.
fn perf(file: &PerfFile, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let warnings = file.warnings();
    warnings.iter().for_each(|warning| log::warn!("{}", Printable(warning)));
    let trace = file.trace();
    let rows: Vec<_> = (trace.iter().flat_map(|trace| trace.cpus()))
        .map(|cpu| Row {
            cpu: Some(cpu.number()),
            name: None,
            trace_id: cpu.trace_id(),
            config: cpu.config(),
            problem: cpu.problem(),
        })
        .collect();
    let records = file.record_counts().map(|(kind, count)| (record_name(kind), count));

    if style.json {
        let object = json!({
            "recorder": file.recorder().to_string(),
            "recorder_version": file.recorder_version(),
            "command_line": file.command_line(),
            "hostname": file.hostname(),
            "machine": file.machine(),
            "kernel_release": file.kernel_release(),
            "pipe": file.is_pipe(),
            "compressed": file.is_compressed(),
            "events": file.events(),
            "records": records.map(|(name, count)| (name, count.into())).collect::<Map<_, _>>(),
            "pmus": file.pmus().map(pmu_json).collect::<Value>(),
            "header_version": trace.map(Trace::header_version),
            "per_thread": trace.map(Trace::is_per_thread),
            "snapshot_mode": trace.map(Trace::is_snapshot),
            "timeless": trace.map(|trace| trace.is_timeless() || style.timeless),
            "trace_bytes": trace.map_or(0, Trace::size),
            "cpus": rows.iter().map(Row::json).collect::<Value>(),
            "warnings": warnings,
        });
        return writeln!(out, "{object}");
    }

    let recorder = file.recorder().to_string();
    field(out, "Recorder", joined([Some(recorder.as_str()), file.recorder_version()], " "))?;
    field(out, "Command", file.command_line().join(" "))?;
    field(out, "Host", file.hostname().unwrap_or_default())?;
    field(out, "Machine", file.machine().unwrap_or_default())?;
    field(out, "Kernel", file.kernel_release().unwrap_or_default())?;
    let form = if file.is_pipe() { "pipe" } else { "file" };
    field(out, "Form", joined([Some(form), file.is_compressed().then_some("compressed")], ", "))?;
    field(out, "Events", file.events().join(", "))?;
    let records: Vec<_> = records.map(|(name, count)| format!("{count} {name}")).collect();
    field(out, "Records", records.join(", "))?;
    for pmu in file.pmus() {
        field(out, "PMU", pmu_text(pmu))?;
    }
    let Some(trace) = trace else { return field(out, "Trace", "no CoreSight trace") };
    let buffers = if trace.is_per_thread() { "per thread" } else { "per CPU" };
    let mode = [
        // Only the buffers tell the mode.
        (trace.size() > 0).then_some(buffers),
        trace.is_snapshot().then_some("snapshot"),
        Some(style.timing(trace.is_timeless())),
    ];
    field(out, "Mode", joined(mode, ", "))?;
    field(
        out,
        "Trace",
        format!("{} bytes, header version {}", trace.size(), trace.header_version()),
    )?;
    table(&rows, out)
}

/// Describes a snapshot or a raw capture.
fn recording(recording: &Recording, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let rows: Vec<_> = (recording.units().iter())
        .map(|unit| Row {
            cpu: unit.cpu,
            name: Some(&unit.name),
            trace_id: Some(unit.config.trace_id()),
            config: Some(&unit.config),
            problem: None,
        })
        .collect();
    if style.json {
        let object = json!({
            "timeless": recording.is_timeless() || style.timeless,
            "trace_bytes": recording.trace_size(),
            "cpus": rows.iter().map(Row::json).collect::<Value>(),
            "warnings": recording.warnings(),
        });
        return writeln!(out, "{object}");
    }
    field(out, "Mode", style.timing(recording.is_timeless()))?;
    field(out, "Trace", format!("{} bytes", recording.trace_size()))?;
    table(&rows, out)
}

impl Row<'_> {
    fn registers(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.config.into_iter().flat_map(|config| {
            let registers = config.protocol().registers().iter();
            registers
                .map(|&register| (register.name(), format!("{:#x}", config.register(register))))
        })
    }

    /// The unit's configuration, if it traces a processor.
    fn processor(&self) -> Option<&Config> {
        self.config.filter(|config| config.protocol().traces_instructions())
    }

    fn json(&self) -> Value {
        let registers = self.registers().map(|(name, value)| (name.into(), value.into()));
        json!({
            "cpu": self.cpu,
            "name": self.name,
            "protocol": self.config.map(|config| config.protocol().name()),
            "arch": self.processor().map(|config| config.architecture().name()),
            "profile": self.processor().map(|config| config.profile().to_string()),
            "trace_id": self.trace_id,
            "registers": registers.collect::<Map<_, _>>(),
            "problem": self.problem,
        })
    }
}

fn table(rows: &[Row], out: &mut dyn Write) -> io::Result<()> {
    fn cell(value: Option<impl Display>) -> String {
        value.map_or("-".into(), |value| value.to_string())
    }
    writeln!(out, "\n CPU  Protocol  Arch  Profile  Trace ID  Registers")?;
    for row in rows {
        write!(
            out,
            "{:>4}  {:8}  {:4}  {:7}  {:8} ",
            cell(row.cpu),
            cell(row.config.map(Config::protocol)),
            cell(row.processor().map(Config::architecture)),
            cell(row.processor().map(Config::profile)),
            cell(row.trace_id.map(|id| format!("{id:#04x}"))),
        )?;
        for (name, value) in row.registers() {
            write!(out, " {name}={value}")?;
        }
        for remark in row.name.iter().chain(&row.problem) {
            write!(out, "  ({})", Printable(remark))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Writes a line, unless there is nothing to say.
fn field(out: &mut dyn Write, name: &str, value: impl AsRef<str>) -> io::Result<()> {
    match value.as_ref() {
        "" => Ok(()),
        value => writeln!(out, "{name:9} {}", Printable(value)),
    }
}

fn joined<'a>(parts: impl IntoIterator<Item = Option<&'a str>>, separator: &str) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(separator)
}

fn pmu_json(pmu: &Pmu) -> Value {
    let capabilities = pmu.capabilities().map(|(name, value)| (name.into(), value.into()));
    json!({ "name": pmu.name(), "cpus": pmu.cpus(), "capabilities": capabilities.collect::<Map<_, _>>() })
}

fn pmu_text(pmu: &Pmu) -> String {
    let cpus = pmu.cpus().map(|cpus| format!("on CPUs {cpus}"));
    let capabilities = pmu.capabilities().map(|(name, value)| format!("{name}={value}"));
    let words: Vec<_> =
        [pmu.name().to_owned()].into_iter().chain(cpus).chain(capabilities).collect();
    words.join(" ")
}

/// The name of a type of record without its `PERF_RECORD_`, or its number if we know of none.
fn record_name(kind: u32) -> String {
    const FROM_1: &str = "MMAP LOST COMM EXIT THROTTLE UNTHROTTLE FORK READ SAMPLE MMAP2 AUX \
        ITRACE_START LOST_SAMPLES SWITCH SWITCH_CPU_WIDE NAMESPACES KSYMBOL BPF_EVENT CGROUP \
        TEXT_POKE AUX_OUTPUT_HW_ID";
    const FROM_64: &str = "HEADER_ATTR HEADER_EVENT_TYPE HEADER_TRACING_DATA HEADER_BUILD_ID \
        FINISHED_ROUND ID_INDEX AUXTRACE_INFO AUXTRACE AUXTRACE_ERROR THREAD_MAP CPU_MAP \
        STAT_CONFIG STAT STAT_ROUND EVENT_UPDATE TIME_CONV HEADER_FEATURE COMPRESSED FINISHED_INIT \
        COMPRESSED2";
    const FROM_32769: &str = "KERNEL_SYMBOL DSO SYMBOL SPLIT SPLIT_END EVENT_ID CALLCHAIN \
        UNWINDING_RESULT TRACING_DATA DEBUG";
    let name = [(1, FROM_1), (64, FROM_64), (32769, FROM_32769)]
        .into_iter()
        .find_map(|(first, names)| names.split(' ').nth(kind.checked_sub(first)? as usize));
    name.map_or_else(|| format!("TYPE_{kind}"), String::from)
}

#[cfg(test)]
mod tests {
    use opencsd::binaries::Finder;
    use test_support::Unit;
    use test_support::perf::{Fields, PerfData, feature};

    use super::*;

    fn printed(print: impl Fn(Style, &mut dyn Write) -> io::Result<()>) -> (String, Value) {
        let (mut text, mut json) = (Vec::new(), Vec::new());
        print(Style::default(), &mut text).unwrap();
        print(Style { json: true, ..Style::default() }, &mut json).unwrap();
        assert_eq!(json.iter().filter(|&&byte| byte == b'\n').count(), 1);
        (String::from_utf8(text).unwrap(), serde_json::from_slice(&json).unwrap())
    }

    fn open(data: &PerfData) -> PerfFile {
        PerfFile::read(data.file().as_slice()).unwrap()
    }

    fn columns(info: &Value) -> Value {
        let row = |cpu: &Value| json!(["cpu", "protocol", "arch", "trace_id"].map(|key| &cpu[key]));
        info["cpus"].as_array().unwrap().iter().map(row).collect()
    }

    fn mixed_cpus() -> PerfData {
        let units = [Unit::etmv4(), Unit::etmv4().minor_version(4), Unit::ete(), Unit::ptm()];
        let mut data = PerfData::with_units(&(2..).zip(units).collect::<Vec<_>>());
        data.cpu(2).hw_id(5, None).cpu(3).hw_id(6, None).cpu(4).hw_id(7, None);
        data.trace(&[0; 32], 0);
        data
    }

    #[test]
    fn each_cpu_has_its_protocol_architecture_id_and_registers() {
        let mut data = mixed_cpus();
        data.cpus[2].parameters[5] = 1 << 30;
        let (text, info) = printed(|style, out| perf(&open(&data), style, out));
        let expected = json!([
            [2, "ETMv4", "V8", 5],
            [3, "ETMv4", "AA64", 6],
            [4, null, null, 7],
            [5, "PTM", "V7", null]
        ]);
        assert_eq!(columns(&info), expected);
        assert_eq!(info["timeless"], true);
        assert_eq!(info["cpus"][1]["registers"]["TRCIDR1"], "0x4100f443");
        assert!(info["cpus"][2]["problem"].as_str().unwrap().contains("TRCIDR8"));
        for line in [
            "Recorder  perf 6.12\n",
            "Mode      per CPU, timeless\n",
            "Records   1 AUX, 3 AUX_OUTPUT_HW_ID, 1 FINISHED_ROUND, 1 AUXTRACE_INFO, 1 AUXTRACE, 1 TIME_CONV\n",
            "   3  ETMv4     AA64  A        0x06      TRCCONFIGR=0x1 TRCTRACEIDR=0x6 ",
        ] {
            assert!(text.contains(line), "{line:?} is not in\n{text}");
        }
    }

    #[test]
    fn a_file_without_trace_shows_its_pmus_and_its_names_stay_text() {
        const HYBRID_TOPOLOGY: u8 = 30;
        const PMU_CAPS: u8 = 31;
        let mut data = PerfData::new(Unit::etmv4(), []);
        data.feature(feature::HOSTNAME, Fields::new().string("a\x1b[2J\n\"b"));
        data.feature(HYBRID_TOPOLOGY, Fields::new().u32(1).string("big").string("4-7"));
        data.feature(
            PMU_CAPS,
            Fields::new().u32(1).u32(1).string("slots").string("8").string("big"),
        );
        let (text, info) = printed(|style, out| perf(&open(&data), style, out));
        assert_eq!(
            info["pmus"],
            json!([{ "name": "big", "cpus": "4-7", "capabilities": { "slots": "8" } }])
        );
        assert_eq!((&info["cpus"], &info["timeless"]), (&json!([]), &Value::Null));
        assert_eq!(info["hostname"], "a\x1b[2J\n\"b");
        assert!(
            text.contains("PMU       big on CPUs 4-7 slots=8\n")
                && text.contains("no CoreSight trace")
        );
        assert!(!text.contains('\x1b'));
    }

    #[test]
    fn timeless_can_be_forced() {
        let file = open(&PerfData::new(Unit::etmv4().timestamps(), [0]));
        for timeless in [false, true] {
            let (text, info) = printed(|style, out| perf(&file, Style { timeless, ..style }, out));
            assert_eq!(info["timeless"], timeless);
            assert_eq!(text.contains("--timeless ignores"), timeless, "{text}");
        }
    }

    #[test]
    fn any_recording_shows_its_units() {
        let units = open(&mixed_cpus()).recording(&Finder::new()).unwrap();
        let (text, info) = printed(|style, out| recording(&units, style, out));
        assert_eq!(columns(&info)[2], json!([4, "ETE", "AA64", 7]));
        assert_eq!((&info["timeless"], &info["trace_bytes"]), (&json!(true), &json!(32)));
        assert!(text.contains("TRCDEVARCH=0x47705a13  (CPU 4)\n"), "{text}");
    }
}
