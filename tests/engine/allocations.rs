//! Counts the allocations of Rust and of OpenCSD, whose `operator new` this test binary replaces.

#![cfg(all(target_os = "linux", target_pointer_width = "64"))]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::c_void;

use crate::random::{Processes, Random};
use crate::trace::{Trace, Unit};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

fn count() {
    ALLOCATIONS.set(ALLOCATIONS.get() + 1);
}

fn allocations_in(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: Both methods pass their arguments on to the system allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count();
        // SAFETY: The caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: The caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut c_void;
}

/// `operator new(size_t)`. The C++ library's other forms call it, and its `operator delete` calls `free`.
#[unsafe(export_name = "_Znwm")]
extern "C" fn operator_new(size: usize) -> *mut c_void {
    count();
    let memory = malloc(size.max(1));
    assert!(!memory.is_null());
    memory
}

#[test]
fn the_count_includes_opencsd() {
    // Only OpenCSD stores the elements that wait for a commit.
    let mut decoder = Unit::ete().decoder(opencsd::Image::new(), true);
    let events = Trace::at(0x1000).bytes(&[0x71; 1000]);
    assert!(allocations_in(|| decoder.feed(&events.0, drop).unwrap()) > 100);
}

#[test]
fn resetting_and_decoding_allocates_nothing() {
    for (named, max_speculation) in [(true, 0), (false, 0), (true, 5)] {
        let random = &mut Random::new(1);
        let unit = Unit { max_speculation, ..Unit::ete() };
        let mut decoder = unit.decoder(Processes::new(random, 64, named), true);
        // An error would allocate its message.
        let trace = random.trace(Unit::ete(), 64, 500);
        let trace = match max_speculation {
            0 => trace,
            _ => trace.atoms("EE").bytes(&[0x71]).cancel(1).bytes(&[0x30]).commit(1),
        };
        let mut decode = || {
            let mut items = 0;
            decoder.reset();
            decoder.feed(&trace.0, |_| items += 1).unwrap();
            decoder.finish(|_| items += 1).unwrap();
            assert!(items > 200);
        };
        decode();
        assert_eq!(
            allocations_in(|| (0..100).for_each(|_| decode())),
            0,
            "{unit:?}, named: {named}"
        );
    }
}
