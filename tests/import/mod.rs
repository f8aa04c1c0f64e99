//! `shardfold import` against real servers.

mod files;
mod relay;
mod remote;

use std::process::Command;

#[derive(Debug)]
struct Run {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

impl Run {
    fn of(command: &mut Command) -> Self {
        let (output, text) = (command.output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        Self { succeeded: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}
