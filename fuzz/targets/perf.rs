#![no_main]

use opencsd_fuzz::perf;

opencsd_fuzz::target!(perf::seeds(), perf::check);
