#![no_main]

use opencsd_fuzz::framing;

opencsd_fuzz::target!(framing::seeds(), framing::check);
