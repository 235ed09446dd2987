//! Trace that made unmodified OpenCSD misuse memory or lose its place. Most cases go on to healthy trace, to show the recovery.

use opencsd::{ElementKind, Isa, Item};

use crate::trace::{NOP, RET, Trace, Unit, call, decode, jump, program};

fn speculating(depth: u32) -> Unit {
    Unit { max_speculation: depth, ..Unit::ete() }
}

#[test]
fn an_empty_return_stack_in_the_middle_of_an_atom_packet() {
    let unit = Unit { return_stack: true, ..Unit::ete() };
    let trace = Trace::at(0x1000).atoms("EEE").restart(0x1000).atoms("E");
    assert_eq!(
        unit.story(program(&[NOP, RET]), &trace),
        ["1000-1008 E", "bad-trace", "1000-1008 E"]
    );
}

#[test]
fn an_empty_return_stack_before_an_exception_or_source_address() {
    let unit = Unit { return_stack: true, ..Unit::ete() };
    let returned = Trace::at(0x1000).atoms("E");
    for trace in [returned.clone().exception().address(0x1004), returned.source_address(0x1004)] {
        let story = unit.story(program(&[NOP, RET]), &trace.restart(0x1004).atoms("E"));
        assert_eq!(story, ["1000-1008 E", "bad-trace", "1004-1008 E"]);
    }
}

#[test]
fn a_q_element_with_a_separate_address() {
    let trace = Trace::at(0x1000).q(2).address(0x1008).atoms("E");
    assert_eq!(
        Unit::ete().story(program(&[NOP, NOP, RET]), &trace),
        ["1000-1008 E", "1008-100c E"]
    );
}

#[test]
fn a_q_element_keeps_the_elements_behind_it() {
    let trace = Trace::at(0x1000).q(2).enter(0x1008, Isa::A64, 7).atoms("E").commit(2);
    let image = program(&[NOP, NOP, RET]);
    assert_eq!(speculating(4).story(image.clone(), &trace), ["1000-1008 E", "1008-100c E"]);

    let items = decode(&mut speculating(4).decoder(image, true), &trace.0, usize::MAX);
    let contexts = items.iter().filter_map(|item| match item {
        Item::Element(element) => match element.kind {
            ElementKind::Context(context) => context.context_id,
            _ => None,
        },
        _ => None,
    });
    assert_eq!(contexts.collect::<Vec<_>>(), [0, 7]);
}

#[test]
fn an_element_committed_before_its_address() {
    let context = [0x81, 0x30];
    for start in [Trace::at(0x1000).exception(), Trace::at(0x1000).q(1)] {
        for trace in [start.clone(), start.clone().bytes(&context), start.atoms("E")] {
            let trace = trace.commit(1).restart(0x1000).atoms("E").commit(1);
            assert_eq!(speculating(6).story(program(&[RET]), &trace), ["bad-trace", "1000-1004 E"]);
        }
    }
}

#[test]
fn counts_that_overflow_a_signed_integer() {
    for count in [1 << 31, u32::MAX] {
        let cancelled = Trace::at(0x1000).atoms("E").cancel(count).bytes(&[0x30]).commit(9);
        let trace = cancelled.restart(0x1000).atoms("E").commit(count);
        assert_eq!(
            speculating(6).story(program(&[jump(0)]), &trace),
            ["bad-trace", "1000-1004 E", "bad-trace"]
        );
    }
}

#[test]
fn no_range_starts_from_a_stale_address() {
    let image = || program(&[RET, NOP, NOP, NOP, RET]);
    let returned = || Trace::at(0x1000).atoms("E");
    let story = |trace: Trace| Unit::ete().story(image(), &trace);

    assert_eq!(story(returned().exception().address(0x100c)), ["1000-1004 E", "exception 100c"]);
    assert_eq!(story(returned().q(2).address(0x100c)), ["1000-1004 E", "2 instructions to 100c"]);
    assert_eq!(story(Trace::at(0x1004).source_address(0x9000).atoms("E")), ["unreadable 9000"]);
    assert_eq!(story(Trace::default().sync().exception().address(0x100c)), ["exception 100c"]);
    assert_eq!(story(Trace::default().sync().source_address(0x1010)), [""; 0]);
}

#[test]
fn a_source_address_after_a_return_uses_the_return_stack() {
    let unit = Unit { return_stack: true, ..Unit::ete() };
    let image = program(&[call(3), NOP, jump(2), RET, NOP, RET]);
    let trace = Trace::at(0x1000).atoms("EE").source_address(0x1008).atoms("E");
    assert_eq!(
        unit.story(image, &trace),
        ["1000-1004 E", "100c-1010 E", "1004-100c E", "1010-1018 E"]
    );
}

#[test]
fn no_range_wraps_around_the_address_space() {
    let image = opencsd::Image::new().with(u64::MAX - 7, crate::trace::a64(&[NOP, NOP]));
    let story = Unit::ete().story(image, &Trace::at(u64::MAX - 7).atoms("E"));
    assert_eq!(story, ["fffffffffffffff8-fffffffffffffffc E", "unreadable fffffffffffffffc"]);
}

#[test]
fn the_a_sync_after_any_cut_packet_is_found() {
    let packets = [
        Trace::default().enter(0x1234_5678_9abc, Isa::A64, 0x0101_0101),
        Trace::default().address(0x1234_5678_9abc),
        Trace::default().bytes(&[0x95, 0x81, 0x01]),
        Trace::default().bytes(&[0x01, 0x0f, 0x01, 0x01, 0x01, 0x01]),
        Trace::default().bytes(&[0x03, 0x81, 0x01, 0x01]),
        Trace::default().a_sync(),
    ];
    for packet in packets {
        for cut in 1..packet.0.len() {
            let trace = Trace::at(0x1000).bytes(&packet.0[..cut]).restart(0x1000).atoms("E");
            let story = Unit::ete().story(program(&[RET]), &trace);
            assert_eq!(story, ["bad-trace", "1000-1004 E"], "after {:02x?}", &packet.0[..cut]);
        }
    }
}

#[test]
fn the_a_sync_after_any_number_of_zeros_is_found() {
    for zeros in 1..40 {
        let trace = Trace::at(0x1000).bytes(&vec![0; zeros]).restart(0x1000).atoms("E");
        assert_eq!(
            Unit::ete().story(program(&[RET]), &trace),
            ["bad-trace", "1000-1004 E"],
            "{zeros} zeros"
        );
    }
}

#[test]
fn an_address_that_ends_in_zeros_before_an_a_sync_is_healthy() {
    let trace = Trace::at(0x1000).address(0).restart(0x1000).atoms("E");
    assert_eq!(Unit::ete().story(program(&[RET]), &trace), ["1000-1004 E"]);
}
