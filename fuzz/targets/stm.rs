#![no_main]

use opencsd::Protocol::Stm;
use opencsd_fuzz::decoder;

opencsd_fuzz::target!(decoder::seeds(Stm), |input| decoder::check(Stm, input));
