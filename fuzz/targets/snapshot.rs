#![no_main]

use opencsd_fuzz::snapshot;

opencsd_fuzz::target!(snapshot::seeds(), snapshot::check);
