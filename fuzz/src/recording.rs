//! What holds for a recording, whichever file it came from.

use std::hint::black_box;

use opencsd::Recording;
use opencsd::flow::{Event, Options, Origin};
use opencsd::reports::Summary;

use crate::case::RANGE_LIMIT;

/// A short trace can stand for a very long path.
const EVENT_LIMIT: usize = 20_000;

/// Decodes in the ways that the bits of `choices` select.
pub fn check(recording: &Recording, choices: usize) {
    let chosen = |bit: u32| choices >> bit & 1 != 0;
    black_box((format!("{recording:?}"), recording.trace_size(), recording.warnings()));
    let options = Options::new().jobs(1).timeless(chosen(0) && chosen(1)).check_code(chosen(2));
    let alone = outline(recording, &options);
    if chosen(3) && chosen(4) {
        assert!(alone == outline(recording, &options.clone().jobs(3)), "threads change the flow");
    }
    if chosen(3) && !chosen(4) {
        let items = recording.items(&options).packets(true).elements(chosen(5));
        black_box(items.take(EVENT_LIMIT).count());
    }
    if !chosen(3) && chosen(4) {
        report(recording, &options);
    }
}

fn events<'r>(
    recording: &'r Recording,
    options: &Options,
) -> impl Iterator<Item = Event<'r>> + use<'r> {
    recording.flow(options).take(EVENT_LIMIT).map_while(Result::ok)
}

fn report(recording: &Recording, options: &Options) {
    let mut summary = Summary::new();
    events(recording, options).for_each(|event| summary.add(&event));
    black_box((summary.threads(), summary.functions(), summary.lines(), summary.time_span()));
    black_box(summary.losses().missing_binaries());
}

/// Enough of each event to tell two flows apart.
fn outline(recording: &Recording, options: &Options) -> Vec<(Origin, Option<u64>, Option<u64>)> {
    let outline = events(recording, options).map(|event| match event {
        Event::Range(range) => {
            assert!(range.instructions() <= RANGE_LIMIT, "{range:?}");
            (*range.origin(), Some(range.start()), Some(range.end()))
        }
        Event::Branch(branch) => (*branch.origin(), branch.from(), branch.to()),
        Event::Gap(gap) => (*gap.origin(), gap.address(), Some(gap.skipped())),
        _ => unreachable!(),
    });
    outline.collect()
}
