//! One of the files behind a healthy recording. An input holds a byte that says which, and the file.

use std::fs;

use opencsd::flow::Options;
use opencsd::perf::PerfFile;
use test_support::{Elf, Folder, Isa, Program, Rng, Scene, Thread, Walk};

use crate::perf::finder_in;
use crate::{recording, take};

const KERNEL: u64 = 0xffff_8000_0800_0000;
const MODULE: u64 = 0xffff_8000_0100_0000;

/// The path of each file in the folder, and its healthy contents.
type Files = [(&'static str, Vec<u8>); 5];

thread_local! {
    static SET_UP: (Folder, Files) = set_up();
}

fn set_up() -> (Folder, Files) {
    let rng = &mut Rng::new(1);
    let [user, kernel, module] =
        [0x40_0000, KERNEL, MODULE].map(|base| Program::random(rng, Isa::A64, base, 2));
    let in_kernel = Walk { level: 1, ..Walk::new(30) };
    let path =
        [user.walk(rng, 30), in_kernel.through(&kernel, rng), in_kernel.through(&module, rng)];
    let threads = (100..).zip(path).map(|(pid, path)| Thread::new(pid, "a", &user, path));
    let mut scene = Scene::new(threads.collect::<Vec<_>>());
    scene.kernel = Some(kernel.clone());
    let mut perf = scene.record().perf;
    // Without build IDs, any contents are taken for the right ones.
    perf.build_ids.clear();
    perf.at(0).kernel_mmap(MODULE, 0x1000, 0, "/lib/driver.ko");

    let kallsyms = format!(
        "{KERNEL:x} T _text\n{:x} t helper\n{:x} D data\n{MODULE:x} t probe\t[driver]\n",
        KERNEL + 0x20,
        KERNEL + 0x1000,
    );
    let files = [
        (
            "kcore_dir/kcore",
            Elf::kcore(MODULE, &module.code).code("k", KERNEL, &kernel.code).bytes(),
        ),
        ("kcore_dir/kallsyms", kallsyms.into_bytes()),
        ("vmlinux", kernel.elf().kernel_labels().bytes()),
        ("symfs/lib/driver.ko", Elf::module(&module.code).function("probe", 0, 32).bytes()),
        ("symfs/bin/a", user.elf().bytes()),
    ];
    let folder = Folder::new();
    folder.write("data", perf.file());
    // A kcore would hide the kernel's other files.
    files[1..].iter().for_each(|(path, bytes)| drop(folder.write(path, bytes)));
    (folder, files)
}

pub fn check(mut input: &[u8]) {
    SET_UP.with(|(folder, files)| {
        let [choice] = take(&mut input).map(|choice| usize::from(choice) % files.len());
        let (name, healthy) = &files[choice];
        let path = folder.write(name, input);
        let recording = PerfFile::open(folder.path()).unwrap().recording(&finder_in(folder));
        recording::report(&recording.unwrap(), &Options::new().jobs(1));
        if choice == 0 { fs::remove_file(path) } else { fs::write(path, healthy) }.unwrap();
    });
}

pub fn seeds() -> Vec<Vec<u8>> {
    (0..).zip(set_up().1).map(|(choice, (_, bytes))| [vec![choice], bytes].concat()).collect()
}
