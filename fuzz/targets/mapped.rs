#![no_main]

use opencsd_fuzz::mapped;

opencsd_fuzz::target!(mapped::seeds(), mapped::check);
