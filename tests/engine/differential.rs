//! The block cache and the direct paths against OpenCSD's plain path, item for item.

use std::collections::HashSet;

use opencsd::{ElementKind, InstructionKind, Isa, Item};

use crate::random::{Processes, Random};
use crate::trace::decode;

/// Fails at the first difference, with little enough output to read.
fn assert_same(actual: &[Item], expected: &[Item], case: &str) {
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert_eq!(actual, expected, "item {index} of {case}");
    }
    assert_eq!(actual.len(), expected.len(), "{case}");
}

/// Decodes one seed's trace in both ways, and in chunks, and returns the items.
fn compare(seed: u64, words: u32, packets: usize, damaged: bool) -> Vec<Item> {
    let random = &mut Random::new(seed);
    let unit = random.unit();
    let memory = Processes::new(random, words, seed % 4 != 3);
    let mut trace = random.trace(unit, words, packets).0;
    if damaged {
        random.damage(&mut trace);
    }
    let expected = decode(&mut unit.decoder(memory.clone(), false), &trace, usize::MAX);
    for chunk_size in [usize::MAX, 1 + random.below(20) as usize] {
        let actual = decode(&mut unit.decoder(memory.clone(), true), &trace, chunk_size);
        assert_same(&actual, &expected, &format!("seed {seed}, {unit:?}, chunks of {chunk_size}"));
    }
    expected
}

#[test]
fn generated_trace() {
    let mut seen = HashSet::new();
    for item in (0..60).flat_map(|seed| compare(seed, 64, 4000, false)) {
        if let Item::Element(element) = item {
            if let ElementKind::Range(range) = element.kind {
                seen.insert((range.isa, range.last_kind, range.conditional));
            }
        }
    }
    // The comparison is only worth as much as the generator reaches.
    for case in [
        (Isa::A64, InstructionKind::Call, false),
        (Isa::A64, InstructionKind::ExceptionReturn, false),
        (Isa::A64, InstructionKind::Wait, false),
        (Isa::A64, InstructionKind::Other, false),
        (Isa::A32, InstructionKind::Jump, true),
        (Isa::T32, InstructionKind::Call, false),
        (Isa::T32, InstructionKind::ImpliedReturn, true), // conditional through an IT block alone
    ] {
        assert!(seen.contains(&case), "no range like {case:?}");
    }
}

#[test]
fn damaged_trace() {
    let gaps = (100..160)
        .flat_map(|seed| compare(seed, 64, 4000, true))
        .filter(|item| matches!(item, Item::Gap(_)));
    assert!(gaps.count() > 1000);
}

#[test]
fn enough_code_to_make_the_cache_grow() {
    for seed in 200..204 {
        assert!(compare(seed, 8000, 60_000, false).len() > 10_000);
    }
}

#[test]
fn a_reset_decoder_equals_a_new_one() {
    for seed in 300..340 {
        let random = &mut Random::new(seed);
        let unit = random.unit();
        let memory = Processes::new(random, 64, true);
        let earlier = random.trace(unit, 64, 200).0;
        // Without its first address and context, the trace shows any state that is left over.
        let mut trace = random.trace(unit, 64, 200).0;
        trace.drain(14..28);

        let [mut new, mut used] = [(); 2].map(|()| unit.decoder(memory.clone(), true));
        used.feed(&earlier[..earlier.len() - random.below(4) as usize], drop).unwrap();
        used.reset();
        let [actual, expected] =
            [&mut used, &mut new].map(|decoder| decode(decoder, &trace, usize::MAX));
        // The first item says whether the decoder is new or reset.
        assert_same(&actual[1..], &expected[1..], &format!("seed {seed}"));
    }
}
