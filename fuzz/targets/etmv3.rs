#![no_main]

use opencsd::Protocol::Etmv3;
use opencsd_fuzz::decoder;

opencsd_fuzz::target!(decoder::seeds(Etmv3), |input| decoder::check(Etmv3, input));
