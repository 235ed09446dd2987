//! zstd decompression, piece by piece and within a limit.

use zstd::stream::raw::{Decoder, Operation};

use super::Error;

/// Compressed data may always expand to this many bytes...
const ALWAYS_ALLOWED: u64 = 512 << 20;
/// ...and to this many times the size of the file.
const MAX_RATIO: u64 = 1000;
/// zstd's largest block.
const PIECE: usize = 128 << 10;

pub(super) const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Decompresses the streams of one file.
pub(super) struct Inflater {
    decoder: Decoder<'static>,
    piece: Vec<u8>,
    produced: u64,
    limit: u64,
}

impl Inflater {
    pub(super) fn new(file_size: usize) -> Result<Self, Error> {
        let limit = ALWAYS_ALLOWED.max((file_size as u64).saturating_mul(MAX_RATIO));
        Ok(Self {
            decoder: Decoder::new().map_err(Error::Read)?,
            piece: vec![0; PIECE],
            produced: 0,
            limit,
        })
    }

    /// Continues the stream with `input`, and hands what comes out to `output`.
    /// Gives `false` if the stream is damaged; the next input then has to start a frame.
    pub(super) fn feed(
        &mut self,
        mut input: &[u8],
        mut output: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        loop {
            let Ok(step) = self.decoder.run_on_buffers(input, &mut self.piece) else {
                self.restart()?;
                return Ok(false);
            };
            self.produced += step.bytes_written as u64;
            if self.produced > self.limit {
                return Err(Error::ExpandsTooFar { limit: self.limit });
            }
            output(&self.piece[..step.bytes_written])?;
            input = &input[step.bytes_read..];
            if input.is_empty() && step.bytes_written < self.piece.len() {
                return Ok(true);
            }
        }
    }

    /// Abandons the current frame.
    pub(super) fn restart(&mut self) -> Result<(), Error> {
        self.decoder.reinit().map_err(Error::Read)
    }
}
