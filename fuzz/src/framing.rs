//! The deformatter. An input holds the framing, the chunk size and the capture.

use opencsd::{Deformatter, Deframed, Framing};
use test_support::{Rng, frames};

use crate::take;

pub fn check(mut input: &[u8]) {
    let [framing, chunk] = take(&mut input);
    let framing = [Framing::Aligned, Framing::Tpiu, Framing::Dstream][usize::from(framing % 3)];
    let mut deformatter = Deformatter::new(framing);
    let mut split = |chunk| {
        let (mut found, mut payload) = (Vec::new(), 0);
        let mut keep = |deframed: Deframed<'_>| {
            let end = match deframed {
                Deframed::Data { trace_id, offset, bytes } => {
                    assert!((0x01..=0x6f).contains(&trace_id) && (1..16).contains(&bytes.len()));
                    payload += bytes.len();
                    offset
                }
                Deframed::Lost { offset, length } => offset + length,
                Deframed::Barrier { offset } => offset + 16,
                _ => unreachable!(),
            };
            assert!(end <= input.len() as u64, "{deframed:?}");
            found.push(format!("{deframed:?}"));
        };
        input.chunks(chunk).for_each(|chunk| deformatter.feed(chunk, &mut keep));
        deformatter.finish(&mut keep);
        assert!(payload <= input.len() / 16 * 15);
        found
    };
    assert_eq!(split(usize::MAX), split(usize::from(chunk) + 1));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let rng = &mut Rng::new(1);
    let streams = [(0x10, rng.bytes(300)), (0x11, rng.bytes(200))];
    let frames = frames::interleave(rng, &streams, 20);
    (0..3).map(|framing| [&[framing, 6], &frames::BARRIER[..], &frames].concat()).collect()
}
