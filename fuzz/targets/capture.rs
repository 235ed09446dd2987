#![no_main]

use opencsd_fuzz::capture;

opencsd_fuzz::target!(capture::seeds(), capture::check);
