#![no_main]

use opencsd_fuzz::binaries;

opencsd_fuzz::target!(binaries::elf_seeds(), binaries::check_elf);
