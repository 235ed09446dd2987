//! Decoders share nothing, on one thread or on many.

use std::sync::Barrier;
use std::thread;

use opencsd::Item;
use test_support::Rng;

use crate::case::{Case, Code};
use crate::damage::damaged;
use crate::edges::ete_atom_at;
use crate::healthy::PROTOCOLS;
use crate::story::{line, packets};

/// Two opcodes that A64 does not have, and a return.
pub fn through_bad_opcodes() -> Case {
    ete_atom_at(0x1000, Code::At(0x1000, [0, 0, 0xd65f_03c0_u32].map(u32::to_le_bytes).concat()))
}

#[test]
fn the_options_of_one_decoder_do_not_reach_another() {
    let lenient = through_bad_opcodes();
    let strict = Case { check_code: true, ..lenient.clone() };
    let decoders = [lenient.decoder(), strict.decoder(), lenient.decoder()];
    let stories = decoders.map(|mut decoder| {
        lenient.push(&mut decoder, 5).iter().filter_map(line).collect::<Vec<_>>()
    });
    assert_eq!(stories, [["1000-100c"], ["code-mismatch"], ["1000-100c"]]);
}

/// Builds, uses and drops a decoder, and formats all that it gave.
fn outcome(case: &Case) -> (Vec<Item>, Vec<String>) {
    let items = case.push(&mut case.decoder(), 64);
    let mut text: Vec<_> = packets(&items).into_iter().map(|packet| packet.2).collect();
    text.extend(items.iter().filter_map(|item| match item {
        Item::Element(element) => Some(element.to_string()),
        _ => None,
    }));
    (items, text)
}

#[test]
fn threads_decode_damaged_trace_as_one_thread_does() {
    const THREADS: usize = 4;
    let rng = &mut Rng::new(5);
    let cases: Vec<_> = PROTOCOLS.repeat(8).into_iter().map(|kind| damaged(kind, rng)).collect();
    // The threads go first, so that they also race for whatever is set up on first use.
    let start = Barrier::new(THREADS);
    let work = || {
        start.wait();
        cases.iter().map(outcome).collect::<Vec<_>>()
    };
    let found = thread::scope(|scope| {
        [(); THREADS].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap())
    });
    let expected: Vec<_> = cases.iter().map(outcome).collect();
    assert!(found.iter().all(|outcomes| *outcomes == expected));
}

#[test]
fn a_decoder_can_change_threads_in_the_middle_of_a_trace() {
    for protocol in PROTOCOLS {
        let case = damaged(protocol, &mut Rng::new(6));
        let (mut decoder, mut items) = (case.decoder(), Vec::new());
        for chunk in case.trace.chunks(50) {
            let feed = || decoder.feed(chunk, |item| items.push(item)).unwrap();
            thread::scope(|scope| scope.spawn(feed).join().unwrap());
        }
        decoder.finish(|item| items.push(item)).unwrap();
        assert_eq!(items, case.push(&mut case.decoder(), 50));
    }
}

#[test]
fn a_callback_can_build_and_use_another_decoder() {
    for protocol in PROTOCOLS {
        let case = damaged(protocol, &mut Rng::new(6));
        let expected = case.push(&mut case.decoder(), usize::MAX);
        let (mut outer, mut items) = (case.decoder(), Vec::new());
        let mut keep = |item| {
            if items.len() % 40 == 0 {
                assert_eq!(case.push(&mut case.decoder(), usize::MAX), expected);
            }
            items.push(item);
        };
        outer.feed(&case.trace, &mut keep).unwrap();
        outer.finish(keep).unwrap();
        assert_eq!(items, expected);
    }
}
