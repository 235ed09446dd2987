//! Man pages and completions.

use std::fs;

use crate::run::{Run, dump};

#[test]
fn every_command_and_option_in_the_help_has_its_manual_and_completions() {
    let share = tempfile::tempdir().unwrap();
    assert_eq!(Run::of(dump("generate").arg(share.path())).status, 0);
    let read = |path: &str| fs::read_to_string(share.path().join(path)).expect(path);
    let completions = [
        "bash-completion/completions/opencsd-dump",
        "fish/vendor_completions.d/opencsd-dump.fish",
        "zsh/site-functions/_opencsd-dump",
    ]
    .map(read);

    let help = Run::of(&mut dump("-h")).stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands = listed.lines().filter_map(|line| line.split_whitespace().next());
    for command in commands.filter(|&command| command != "help") {
        assert!(read("man/man1/opencsd-dump.1").contains(command), "{command}");
        let page = read(&format!("man/man1/opencsd-dump-{command}.1")).replace("\\-", "-");
        assert!(page.contains(&format!("SYNOPSIS\nopencsd-dump {command} ")), "{page}");

        let help = Run::of(dump(command).arg("-h")).stdout;
        let words = help.split(|letter: char| !letter.is_alphanumeric() && letter != '-');
        let options: Vec<_> = words.filter_map(|word| word.strip_prefix("--")).collect();
        assert!(options.contains(&"help"));
        for text in completions.iter().chain([&page]) {
            assert_eq!(options.iter().find(|option| !text.contains(**option)), None, "{command}");
        }
    }
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    Run::of(dump("generate").arg(file.path())).fails(1, &[file.path().to_str().unwrap()]);
}
