//! Runs the binary on a directory.

use std::path::Path;
use std::process::Command;

use super::shardfold;

/// Further flags override these variables.
pub fn serve(data: &Path) -> Command {
    let mut command = shardfold();
    command.arg("serve").env("SHARDFOLD_DATA", data);
    command.env("SHARDFOLD_HTTP", "127.0.0.1:0").env("SHARDFOLD_GRPC", "127.0.0.1:0");
    command
}

/// What a command that must fail says.
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

/// The exit code of `shardfold check`, and all that it prints.
pub fn check(directory: &Path) -> (i32, String) {
    let output = shardfold().arg("check").arg(directory).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}
