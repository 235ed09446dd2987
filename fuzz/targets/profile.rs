#![no_main]

use opencsd_fuzz::profile;

opencsd_fuzz::target!(profile::seeds(), profile::check);
