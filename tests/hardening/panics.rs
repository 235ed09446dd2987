//! A panic in the caller's code unwinds in the caller, never through C++, and spoils nothing.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use opencsd::{CodeRequest, Context, Decoder, Memory};
use test_support::Rng;

use crate::case::{Case, Code};
use crate::damage::damaged;
use crate::healthy::{PROTOCOLS, healthy};

/// Panics at a chosen call, and counts the calls after it.
struct Fuse(Cell<i64>);

struct Blown;

impl Fuse {
    fn burn(&self) {
        if self.0.replace(self.0.get() - 1) == 0 {
            // Unlike `panic!`, this prints nothing.
            panic::resume_unwind(Box::new(Blown));
        }
    }
}

struct Fused<'a>(Code, &'a Fuse);

impl Memory for Fused<'_> {
    fn read(&mut self, request: &CodeRequest, buffer: &mut [u8]) -> usize {
        self.1.burn();
        self.0.read(request, buffer)
    }

    fn identity(&mut self, trace_id: u8, context: &Context) -> Option<u32> {
        self.1.burn();
        self.0.identity(trace_id, context)
    }
}

/// Panics at each of the first calls in turn, be it of the callback or of the memory, and then at
/// ever fewer.
fn panic_everywhere(case: &Case) {
    let fuse = Fuse(Cell::new(i64::MAX));
    let built = case.builder().packets(true).build(Fused(case.code.clone(), &fuse));
    let Ok(mut decoder) = built else { return };
    let expected = case.push(&mut decoder, usize::MAX);
    let run = |decoder: &mut Decoder<_>| {
        decoder.feed(&case.trace, |_| fuse.burn()).unwrap();
        decoder.finish(|_| fuse.burn()).unwrap();
    };
    for call in (0..30).chain((6..).map(|root| root * root)) {
        // Makes the decoder read its code again.
        decoder.memory_mut();
        fuse.0.set(call);
        let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| run(&mut decoder))) else {
            assert!(fuse.0.get() >= 0, "the panic at call {call} was swallowed");
            return;
        };
        assert!(payload.is::<Blown>());
        assert_eq!(fuse.0.get(), -1, "the caller's code ran again after its panic");
        case.compare(&expected, &case.push(&mut decoder, usize::MAX), "after a panic");
    }
}

#[test]
fn a_panic_resumes_in_the_caller_and_leaves_the_decoder_reset() {
    for protocol in PROTOCOLS {
        let rng = &mut Rng::new(3);
        panic_everywhere(&healthy(protocol, rng));
        panic_everywhere(&damaged(protocol, rng));
        panic_everywhere(&damaged(protocol, rng));
    }
}

#[test]
fn a_memory_that_claims_too_many_bytes_is_not_believed() {
    struct Boastful(Code);
    impl Memory for Boastful {
        fn read(&mut self, request: &CodeRequest, buffer: &mut [u8]) -> usize {
            self.0.read(request, buffer);
            usize::MAX
        }
    }
    for protocol in PROTOCOLS {
        let case = Case {
            code: Code::Endless(Rng::new(1).bytes(64)),
            ..healthy(protocol, &mut Rng::new(4))
        };
        let mut decoder = case.builder().packets(true).build(Boastful(case.code.clone())).unwrap();
        case.compare(&case.check(9), &case.push(&mut decoder, 9), "with a boastful memory");
    }
}
