#![no_main]

use opencsd::Protocol::Itm;
use opencsd_fuzz::decoder;

opencsd_fuzz::target!(decoder::seeds(Itm), |input| decoder::check(Itm, input));
