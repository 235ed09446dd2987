//! Whole recordings: threads that take turns on CPUs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use crate::perf::{PerfData, aux};
use crate::{Elf, Encoder, Folder, Program, Rng, Step, Unit, frames};

const PAGE: u64 = 0x1000;
/// Nanoseconds between one thing that the kernel does and the next.
const PAUSE: u64 = 1000;

/// A file that a process has mapped.
#[derive(Clone, Debug)]
pub struct Binary {
    /// Its path on the traced machine.
    pub path: String,
    /// Its contents.
    pub bytes: Vec<u8>,
    /// Its build ID; empty for none.
    pub build_id: Vec<u8>,
    /// Where it is mapped.
    pub addresses: Range<u64>,
    /// The file offset of the first address.
    pub offset: u64,
}

impl Binary {
    /// The first section of code of `elf`, mapped at its link address.
    pub fn new(path: &str, elf: &Elf) -> Self {
        let code = &elf.code[0];
        let slack = code.address % PAGE;
        Self {
            path: path.into(),
            bytes: elf.bytes(),
            build_id: elf.build_id.clone(),
            addresses: code.address - slack
                ..(code.address + code.bytes.len() as u64).next_multiple_of(PAGE),
            offset: code.offset - slack,
        }
    }
}

/// A thread and what it ran.
#[derive(Clone, Debug)]
pub struct Thread {
    /// Its process. The first thread of a process in the scene starts it.
    pub pid: u32,
    /// Its own ID.
    pub tid: u32,
    /// Its name.
    pub name: String,
    /// What its process maps.
    pub binaries: Vec<Binary>,
    /// What it ran.
    pub path: Vec<Step>,
}

impl Thread {
    /// The only thread of a process that runs `program` as `/bin/NAME`.
    pub fn new(pid: u32, name: &str, program: &Program, path: Vec<Step>) -> Self {
        let binaries = vec![Binary::new(&format!("/bin/{name}"), &program.elf())];
        Self { pid, tid: pid, name: name.into(), binaries, path }
    }
}

/// Where the CPUs' trace goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    /// Each CPU has a sink that writes frames.
    Formatted,
    /// Each CPU has a sink that writes plain bytes, as TRBE does.
    Raw,
    /// All CPUs share one, which the last to stop drains. Needs thread IDs in the trace, and per-CPU mode.
    Shared,
}

/// Threads on a machine, and how perf recorded them.
///
/// Time passes in rounds. In each, as many threads as there are CPUs run one [`Slice`] each, on CPUs picked at
/// random. Past 48 CPUs, HW_ID records give each its own sink.
#[derive(Clone, Debug)]
pub struct Scene {
    /// What ran.
    pub threads: Vec<Thread>,
    /// The kernel, if paths enter it. It is saved as [`Folder::vmlinux`].
    pub kernel: Option<Program>,
    /// Every CPU's trace unit, bar its ID; at first ETMv4 with timestamps and context IDs.
    pub unit: Unit,
    /// How many CPUs there are; 1 at first.
    pub cpus: u32,
    /// Where their trace goes.
    pub sink: Sink,
    /// perf's `--per-thread`.
    pub per_thread: bool,
    /// How many steps a thread runs at a time; 500 at first.
    pub slice_steps: usize,
    /// How many rounds pass before the buffers are saved; 1 at first. More put several slices into
    /// one run of trace, as `perf record -a` does, and need per-CPU mode.
    pub rounds_per_buffer: usize,
    /// See [`Encoder::sync_period`].
    pub sync_period: usize,
    /// See [`Encoder::sync_delay`].
    pub sync_delay: usize,
    /// Seeds the choice of CPUs.
    pub seed: u64,
}

/// A part of one thread's path that ran on one CPU without a break.
#[derive(Clone, Debug)]
pub struct Slice {
    /// An index into [`Scene::threads`].
    pub thread: usize,
    /// Indexes into that thread's path.
    pub steps: Range<usize>,
    /// Where it ran.
    pub cpu: u32,
    /// When it ran, in nanoseconds.
    pub time: Range<u64>,
    /// Which AUXTRACE record holds it, counting those alone.
    pub buffer: usize,
}

/// A [`Scene`] as records, which can still be changed.
#[derive(Clone, Debug)]
pub struct Recorded {
    /// The recording.
    pub perf: PerfData,
    /// What ran when and where, in order.
    pub slices: Vec<Slice>,
}

impl Scene {
    /// `threads` on one CPU.
    pub fn new(threads: impl Into<Vec<Thread>>) -> Self {
        Self {
            threads: threads.into(),
            kernel: None,
            unit: Unit::etmv4().timestamps().context_id(),
            cpus: 1,
            sink: Sink::Formatted,
            per_thread: false,
            slice_steps: 500,
            rounds_per_buffer: 1,
            sync_period: 4096,
            sync_delay: 0,
            seed: 0,
        }
    }

    /// A folder with the recording and its binaries.
    pub fn save(&self) -> Folder {
        self.save_as(&self.record().perf.file())
    }

    /// A folder with the binaries, and `perf_data` as the recording.
    pub fn save_as(&self, perf_data: &[u8]) -> Folder {
        let folder = Folder::new();
        folder.write(folder.perf_data(), perf_data);
        for (path, binary) in self.binaries() {
            folder.install(path, &binary.bytes);
        }
        if let Some(kernel) = &self.kernel {
            folder.write(folder.vmlinux(), kernel.elf().kernel_labels().bytes());
        }
        folder
    }

    /// Runs the threads.
    pub fn record(&self) -> Recorded {
        let mut recorded = Recorded { perf: self.start(), slices: Vec::new() };
        let mut rng = Rng::new(self.seed);
        let mut cpus: Vec<u32> = (0..self.cpus).collect();
        let mut started = BTreeSet::new();
        // Each thread that has more to run, and how far it has come.
        let mut waiting: VecDeque<(usize, usize)> =
            (0..self.threads.len()).map(|thread| (thread, 0)).collect();
        let mut encoder = Encoder::new(self.unit);
        encoder.sync_period(self.sync_period).sync_delay(self.sync_delay);
        let mut encoders = vec![encoder; cpus.len()];
        let (mut rounds, mut buffers, mut unsaved) = (0, 0, Vec::new());
        while !waiting.is_empty() {
            let start = recorded.perf.cursor.time + 2 * PAUSE;
            let mut round = Vec::new();
            for turn in 0..cpus.len().min(waiting.len()) {
                let pick = rng.range(turn..cpus.len());
                cpus.swap(turn, pick);
                let (index, done) = waiting.pop_front().unwrap();
                let (cpu, thread) = (cpus[turn], &self.threads[index]);
                let steps = done..thread.path.len().min(done.saturating_add(self.slice_steps));
                if steps.end < thread.path.len() {
                    waiting.push_back((index, steps.end));
                }
                let perf = recorded.perf.cpu(cpu).thread(thread.pid, thread.tid).at(start - PAUSE);
                if self.records_switches() {
                    perf.switch_in();
                }
                if started.insert((cpu, index)) {
                    perf.itrace_start();
                }
                let encoder = encoders[cpu as usize].thread(thread.tid).at(start);
                let time = start..encoder.run(&thread.path[steps.clone()]).now();
                round.push(Slice { thread: index, steps, cpu, time, buffer: 0 });
            }
            round.sort_by_key(|slice| slice.time.end);
            for slice in &round {
                let perf = self.after(slice, &mut recorded.perf);
                if self.records_switches() {
                    perf.switch_out();
                }
            }
            unsaved.append(&mut round);
            rounds += 1;
            if rounds % self.rounds_per_buffer == 0 || waiting.is_empty() {
                let perf = &mut recorded.perf;
                self.save_buffers(perf, &mut unsaved, &mut encoders, &mut buffers, &mut rng);
                recorded.slices.append(&mut unsaved);
            }
        }
        for thread in self.threads.iter().rev() {
            let time = recorded.perf.cursor.time + PAUSE;
            recorded.perf.thread(thread.pid, thread.tid).at(time).exit();
        }
        recorded
    }

    fn binaries(&self) -> BTreeMap<&str, &Binary> {
        self.threads
            .iter()
            .flat_map(|thread| &thread.binaries)
            .map(|binary| (binary.path.as_str(), binary))
            .collect()
    }

    fn records_switches(&self) -> bool {
        !(self.per_thread || self.unit.context_id || self.unit.vmid)
    }

    /// The records that come before any trace.
    fn start(&self) -> PerfData {
        let mut perf = PerfData::new(self.unit, 0..self.cpus);
        perf.per_thread = self.per_thread;
        perf.at(1_000_000_000);
        if let Some(kernel) = &self.kernel {
            perf.kernel_mmap(
                kernel.base,
                kernel.code.len() as u64,
                kernel.base,
                "[kernel.kallsyms]_text",
            );
            perf.kernel_build_id("[kernel.kallsyms]", &kernel.elf().build_id);
        }
        for (path, binary) in
            self.binaries().into_iter().filter(|(_, binary)| !binary.build_id.is_empty())
        {
            perf.build_id(path, &binary.build_id);
        }
        let mut processes = BTreeSet::new();
        for thread in &self.threads {
            if !processes.insert(thread.pid) {
                perf.thread(thread.pid, thread.pid).fork(thread.pid, thread.tid);
                perf.thread(thread.pid, thread.tid).comm(&thread.name);
                continue;
            }
            perf.thread(thread.pid, thread.tid).exec(&thread.name);
            for Binary { path, addresses, offset, .. } in &thread.binaries {
                perf.mmap2(addresses.start, addresses.end - addresses.start, *offset, path);
            }
        }
        if self.cpus > 48 {
            assert!(
                self.sink != Sink::Shared,
                "one sink has too few trace IDs for {} CPUs",
                self.cpus
            );
            perf.header_version = 2;
            for cpu in 0..self.cpus {
                perf.cpu(cpu).hw_id(self.unit.legacy_id(cpu).trace_id, Some(cpu + 1));
            }
        }
        perf
    }

    /// Moves the cursor to just after `slice`.
    fn after<'a>(&self, slice: &Slice, perf: &'a mut PerfData) -> &'a mut PerfData {
        let thread = &self.threads[slice.thread];
        perf.cpu(slice.cpu).thread(thread.pid, thread.tid).at(slice.time.end + PAUSE)
    }

    /// Saves each CPU's trace after the last of its `slices`, and tells them their buffers.
    fn save_buffers(
        &self,
        perf: &mut PerfData,
        slices: &mut [Slice],
        encoders: &mut [Encoder],
        buffers: &mut usize,
        rng: &mut Rng,
    ) {
        let mut cpus = BTreeSet::new();
        let mut lasts: Vec<_> =
            slices.iter().rev().filter(|slice| cpus.insert(slice.cpu)).cloned().collect();
        lasts.reverse();
        let sharing = if self.sink == Sink::Shared { lasts.len() } else { 1 };
        for sharers in lasts.chunks(sharing) {
            let mut streams = Vec::new();
            for &Slice { cpu, .. } in sharers {
                streams.push((self.unit.legacy_id(cpu).trace_id, encoders[cpu as usize].finish()));
                let own = slices.iter_mut().filter(|slice| slice.cpu == cpu);
                own.for_each(|slice| slice.buffer = *buffers);
            }
            let perf = self.after(&sharers[sharing - 1], perf);
            match self.sink {
                Sink::Shared => perf.trace(&frames::interleave(rng, &streams, 40), 0),
                Sink::Formatted => perf.trace(&frames::format(&streams), 0),
                Sink::Raw => perf.trace(&streams[0].1, aux::RAW),
            };
            *buffers += 1;
        }
    }
}
