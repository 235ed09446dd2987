//! Threads, processes and their address spaces over time.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::address_space::{AddressSpace, Region, Search};
use super::{Moment, Owner};
use crate::MemorySpaces;
use crate::binaries::Mapping;

/// The index of the kernel's address space.
const KERNEL: u32 = 0;

/// How many generations of forks without an exec inherit their mappings.
const MAX_FORK_DEPTH: usize = 4096;

pub(super) enum Change {
    Map(Owner, Mapping),
    Thread { pid: u32, tid: u32 },
    Fork { parent_pid: u32, parent_tid: u32, pid: u32, tid: u32 },
    Exec { pid: u32 },
    Name { tid: u32, name: String },
    SwitchIn { cpu: u32, tid: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Thread {
    pub(crate) pid: Option<u32>,
    pub(crate) tid: u32,
}

/// When some trace ran.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    /// It ran after this moment.
    pub(crate) start: Moment,
    /// The best estimate.
    pub(crate) now: Moment,
    /// It ran no later than this.
    pub(crate) end: Moment,
    /// Mappings recorded after this cannot have been there.
    pub(crate) horizon: Moment,
}

/// Which mappings some trace sees. Equal views resolve every address alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct View([Option<Cut>; 3]);

/// An address space at some time, in counts of its mappings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Cut {
    space: u32,
    in_force: u32,
    /// Mappings up to here fill the holes, since the time is never known exactly.
    known: u32,
}

/// Values that replace each other over time.
#[derive(Default)]
struct Timeline(Vec<(Moment, u32)>);

impl Timeline {
    fn count_at(&self, moment: Moment) -> usize {
        self.0.partition_point(|&(since, _)| since <= moment)
    }

    /// The first value also stands for the time before it.
    fn at(&self, moment: Moment) -> Option<u32> {
        self.0.get(self.count_at(moment).saturating_sub(1)).map(|&(_, value)| value)
    }

    fn last(&self) -> Option<u32> {
        self.at(Moment::MAX)
    }
}

#[derive(Default)]
pub(crate) struct History {
    mappings: Vec<Mapping>,
    /// When each mapping was made, and its address space just before.
    origins: Vec<(Moment, Cut)>,
    spaces: Vec<AddressSpace>,
    /// The address spaces of each process ID.
    processes: FxHashMap<u32, Timeline>,
    /// The processes of each thread ID.
    threads: FxHashMap<u32, Timeline>,
    /// The threads of each CPU.
    switches: FxHashMap<u32, Timeline>,
    unit_spaces: FxHashMap<usize, u32>,
    names: FxHashMap<u32, String>,
}

impl History {
    /// The changes must be in the order of their moments.
    pub(super) fn replay(changes: Vec<(Moment, Change)>) -> Self {
        let mut history = Self::default();
        history.new_space(None);
        for (moment, change) in changes {
            history.apply(moment, change);
        }
        history
    }

    fn apply(&mut self, moment: Moment, change: Change) {
        match change {
            Change::Map(owner, mut mapping) => {
                mapping.id = self.mappings.len() as u32;
                let space = self.current_space(moment, owner);
                let count = self.spaces[space as usize].count_at(Moment::MAX);
                self.origins.push((moment, Cut { space, in_force: count, known: count }));
                self.spaces[space as usize].add(moment, mapping.id);
                self.mappings.push(mapping);
            }
            Change::Thread { pid, tid } => self.join(moment, pid, tid),
            Change::Fork { parent_pid, parent_tid, pid, tid } => {
                self.join(moment, pid, tid);
                if let Some(name) = self.names.get(&parent_tid) {
                    self.names.insert(tid, name.clone());
                }
                if pid != parent_pid {
                    let parent = self.processes.get(&parent_pid).and_then(Timeline::last);
                    self.start_process(moment, pid, parent);
                }
            }
            Change::Exec { pid } => drop(self.start_process(moment, pid, None)),
            Change::Name { tid, name } => drop(self.names.insert(tid, name)),
            Change::SwitchIn { cpu, tid } => {
                self.switches.entry(cpu).or_default().0.push((moment, tid));
            }
        }
    }

    fn join(&mut self, moment: Moment, pid: u32, tid: u32) {
        let processes = self.threads.entry(tid).or_default();
        if processes.last() != Some(pid) {
            processes.0.push((moment, pid));
        }
    }

    fn current_space(&mut self, moment: Moment, owner: Owner) -> u32 {
        match owner {
            Owner::Kernel => KERNEL,
            Owner::Process(pid) => match self.processes.get(&pid).and_then(Timeline::last) {
                Some(space) => space,
                None => self.start_process(moment, pid, None),
            },
            Owner::Unit(unit) => self.unit_spaces.get(&unit).copied().unwrap_or_else(|| {
                let space = self.new_space(None);
                self.unit_spaces.insert(unit, space);
                space
            }),
        }
    }

    fn start_process(&mut self, moment: Moment, pid: u32, parent: Option<u32>) -> u32 {
        let space = self.new_space(parent);
        self.processes.entry(pid).or_default().0.push((moment, space));
        self.join(moment, pid, pid);
        space
    }

    fn new_space(&mut self, parent: Option<u32>) -> u32 {
        let mut space = AddressSpace::default();
        space.parent = parent.and_then(|index| {
            let parent = &self.spaces[index as usize];
            match parent.count_at(Moment::MAX) {
                0 => parent.parent,
                count => Some((index, count)),
            }
        });
        self.spaces.push(space);
        self.spaces.len() as u32 - 1
    }

    /// Indexed by their IDs.
    pub(crate) fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    pub(super) fn name(&self, tid: u32) -> Option<&str> {
        self.names.get(&tid).map(String::as_str)
    }

    pub(crate) fn thread(&self, tid: u32, moment: Moment) -> Thread {
        Thread { pid: self.threads.get(&tid).and_then(|processes| processes.at(moment)), tid }
    }

    /// When a process last got a new address space, if that was after `start` and by `end`.
    pub(crate) fn last_exec(&self, pid: u32, start: Moment, end: Moment) -> Option<Moment> {
        let spaces = self.processes.get(&pid)?;
        let &(moment, _) = spaces.0.get(1..spaces.count_at(end))?.last()?;
        (moment > start).then_some(moment)
    }

    /// The other binary that a process had at an address, if a mapping replaced it after `since`.
    pub(crate) fn replaced_by(&self, id: u32, address: u64, since: Moment) -> Option<&Mapping> {
        let (made, before) = self.origins[id as usize];
        if made <= since || before.space == KERNEL {
            return None;
        }
        let old = self.resolve(&View([Some(before), None, None]), address, MemorySpaces::ANY);
        let (old, new) = (&self.mappings[old.mapping? as usize], &self.mappings[id as usize]);
        (!Arc::ptr_eq(old.binary(), new.binary())).then_some(old)
    }

    /// The thread that switch records put on a CPU, and whether any of them lies in the window.
    pub(crate) fn switched_in(&self, cpu: u32, window: Window) -> Option<(u32, bool)> {
        let threads = self.switches.get(&cpu)?;
        let recent = threads.count_at(window.end) > threads.count_at(window.start);
        // A thread that comes in as the trace ends did not produce it.
        let moment = window.now.min(window.end.saturating_sub(1));
        Some((threads.at(moment)?, recent))
    }

    /// What a unit sees while it traces a thread. It sees the kernel wherever the process has
    /// nothing, and only that if it is known to be in the kernel.
    pub(crate) fn view(
        &self,
        unit: usize,
        thread: Option<Thread>,
        in_kernel: bool,
        window: Window,
    ) -> View {
        let cut = |space: u32| {
            let count_at = |moment| self.spaces[space as usize].count_at(moment);
            Cut { space, in_force: count_at(window.now), known: count_at(window.horizon) }
        };
        if let Some(&space) = self.unit_spaces.get(&unit) {
            return View([Some(cut(space)), None, None]);
        }
        let process = match thread {
            _ if in_kernel => None,
            Some(thread) => thread.pid.and_then(|pid| self.processes.get(&pid)),
            None if self.processes.len() == 1 => self.processes.values().next(),
            None => None,
        };
        let space_at = |moment| process.and_then(|spaces| spaces.at(moment));
        let current = space_at(window.now);
        // The trace may lie on the other side of an exec.
        let other = [window.end, window.start].map(space_at).into_iter().find(|&s| s != current);
        View([current, other.flatten(), Some(KERNEL)].map(|space| space.map(cut)))
    }

    /// Finds what a view has at an address.
    pub(crate) fn resolve(&self, view: &View, address: u64, spaces: MemorySpaces) -> Region {
        let mut region = Region::UNMAPPED;
        for cut in view.0.iter().flatten() {
            let lineage = std::iter::successors(Some((cut.space, cut.in_force)), |&(space, _)| {
                self.spaces[space as usize].parent
            });
            let in_force =
                lineage.take(MAX_FORK_DEPTH).map(|(space, end)| (space, Search::LatestBefore(end)));
            let later = (cut.space, Search::EarliestIn(cut.in_force, cut.known));
            for (space, search) in in_force.chain([later]) {
                let space = &self.spaces[space as usize];
                space.search(search, (address, spaces), &self.mappings, &mut region);
                if region.mapping.is_some() {
                    return region;
                }
            }
        }
        region
    }
}
