//! Runs tasks on worker threads, and on the caller's while it waits.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use rustc_hash::FxHashMap;

use super::plan::Plan;
use super::task::{Task, Tools};
use crate::DecodeError;

/// Waking a worker takes longer than decoding a fragment of fewer bytes than this.
const TINY_FRAGMENT: usize = 1 << 10;
/// How many such fragments are worth it.
const TINY_TASKS: usize = 8;

/// Names a task in the pool: its piece, and whether it has run before.
pub(super) type Ticket = (usize, bool);

type Outcome = thread::Result<Result<Box<Task>, DecodeError>>;

pub(super) struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    tools: Option<Tools>,
}

struct Shared {
    plan: Arc<Plan>,
    state: Mutex<State>,
    has_work: Condvar,
    has_outcome: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<(Ticket, Box<Task>)>,
    outcomes: FxHashMap<Ticket, Outcome>,
    // Waking nobody still costs a system call.
    idle_workers: usize,
    caller_waits: bool,
    closed: bool,
}

impl Pool {
    pub(super) fn new(plan: &Arc<Plan>, workers: usize) -> Self {
        let shared = Arc::new(Shared {
            plan: Arc::clone(plan),
            state: Mutex::default(),
            has_work: Condvar::new(),
            has_outcome: Condvar::new(),
        });
        // The caller does the share of a thread that cannot be started.
        let spawn = |_| {
            let shared = Arc::clone(&shared);
            thread::Builder::new().name("opencsd".into()).spawn(move || shared.work()).ok()
        };
        Self { workers: (0..workers).map_while(spawn).collect(), shared, tools: None }
    }

    /// A task that has run before is needed soonest, and jumps the queue.
    pub(super) fn submit(&self, ticket: Ticket, task: Box<Task>) {
        let plan = &self.shared.plan;
        let strand = &plan.strands[plan.pieces[task.piece].strand];
        let is_tiny = plan.fragment(strand).bytes.len() < TINY_FRAGMENT;
        let mut state = self.shared.lock();
        match ticket {
            (_, true) => state.queue.push_front((ticket, task)),
            (_, false) => state.queue.push_back((ticket, task)),
        }
        let wakes = state.idle_workers > 0 && (!is_tiny || state.queue.len() >= TINY_TASKS);
        // A worker that woke now would only wait for the lock.
        drop(state);
        if wakes {
            self.shared.has_work.notify_one();
        }
    }

    /// Returns a submitted task once it has run. A panic in it resumes here.
    pub(super) fn wait(&mut self, wanted: Ticket) -> Result<Box<Task>, DecodeError> {
        let shared = &*self.shared;
        let mut state = shared.lock();
        loop {
            if let Some(outcome) = state.outcomes.remove(&wanted) {
                drop(state);
                return outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
            }
            let index = state.queue.iter().position(|(ticket, _)| *ticket == wanted);
            state = match state.queue.remove(index.unwrap_or(0)) {
                Some(job) => shared.run(state, job, &mut self.tools),
                None => {
                    state.caller_waits = true;
                    state = shared.has_outcome.wait(state).unwrap_or_else(PoisonError::into_inner);
                    state.caller_waits = false;
                    state
                }
            };
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.shared.has_work.notify_all();
        for worker in self.workers.drain(..) {
            // Panics in tasks were caught, and went with their outcomes.
            let _ = worker.join();
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        let mut tools = None;
        let mut state = self.lock();
        while !state.closed {
            if let Some(job) = state.queue.pop_front() {
                state = self.run(state, job, &mut tools);
                if state.caller_waits {
                    self.has_outcome.notify_one();
                }
            } else {
                state.idle_workers += 1;
                state = self.has_work.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.idle_workers -= 1;
            }
        }
    }

    /// Runs a task with the lock released, and files its outcome.
    fn run<'a>(
        &'a self,
        state: MutexGuard<'a, State>,
        (ticket, mut task): (Ticket, Box<Task>),
        tools: &mut Option<Tools>,
    ) -> MutexGuard<'a, State> {
        drop(state);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let mut own = tools.take().map_or_else(Tools::new, Ok)?;
            task.run(&self.plan, &mut own)?;
            *tools = Some(own);
            Ok(task)
        }));
        let mut state = self.lock();
        state.outcomes.insert(ticket, outcome);
        state
    }
}
