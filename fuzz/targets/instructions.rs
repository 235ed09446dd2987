#![no_main]

use opencsd_fuzz::binaries;

opencsd_fuzz::target!(binaries::instruction_seeds(), binaries::check_instructions);
