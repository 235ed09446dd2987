#![no_main]

use opencsd::Protocol::Etmv4;
use opencsd_fuzz::decoder;

opencsd_fuzz::target!(decoder::seeds(Etmv4), |input| decoder::check(Etmv4, input));
