#![no_main]

use opencsd::Protocol::Ptm;
use opencsd_fuzz::decoder;

opencsd_fuzz::target!(decoder::seeds(Ptm), |input| decoder::check(Ptm, input));
