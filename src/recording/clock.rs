//! Turning trace timestamps into the time of the records.

/// The kernel's conversion from its counter to nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    pub(crate) shift: u64,
    pub(crate) multiplier: u64,
    pub(crate) zero: u64,
    /// For a counter of fewer than 64 bits: a recent full value, and the mask of the valid bits.
    pub(crate) short: Option<(u64, u64)>,
}

impl Clock {
    pub(crate) fn nanoseconds(&self, timestamp: u64) -> u64 {
        let ticks = match self.short {
            Some((recent, mask)) => recent.wrapping_add(timestamp.wrapping_sub(recent) & mask),
            None => timestamp,
        };
        let scaled = (u128::from(ticks) * u128::from(self.multiplier)) >> self.shift.min(127);
        self.zero.wrapping_add(scaled as u64)
    }
}
