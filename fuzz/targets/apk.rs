#![no_main]

use opencsd_fuzz::binaries;

opencsd_fuzz::target!(binaries::apk_seeds(), binaries::check_apk);
