//! A temporary folder for a recording and its binaries.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A folder that is removed when this is dropped.
#[derive(Debug)]
pub struct Folder(tempfile::TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self::new()
    }
}

impl Folder {
    /// A folder that holds only an empty [`symfs`](Self::symfs).
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::create_dir(folder.symfs()).unwrap();
        folder
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Where the recording goes.
    pub fn perf_data(&self) -> PathBuf {
        self.path().join("perf.data")
    }

    /// The root of the traced machine's files.
    pub fn symfs(&self) -> PathBuf {
        self.path().join("symfs")
    }

    /// Where the traced kernel goes.
    pub fn vmlinux(&self) -> PathBuf {
        self.path().join("vmlinux")
    }

    /// Writes the file `relative` and the folders above it, and returns its full path.
    pub fn write(&self, relative: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    /// Runs the words of `line` as a command in the folder, and returns its output. It must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        let output = command.args(words).current_dir(self.path()).output().expect(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Writes the file that the traced machine knew as `recorded_path` below [`symfs`](Self::symfs).
    pub fn install(&self, recorded_path: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.symfs().join(recorded_path.trim_start_matches('/')), bytes)
    }
}
