#![no_main]

use opencsd::Protocol::Ete;
use opencsd_fuzz::decoder;

opencsd_fuzz::target!(decoder::seeds(Ete), |input| decoder::check(Ete, input));
