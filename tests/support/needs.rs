//! What some tests need beyond the binary. Where it is missing they say that they were skipped, or fail if
//! `SHARDFOLD_TEST_NO_SKIP` is set.

use std::io::Write;
use std::process::{Command, Stdio};
use std::{env, io, thread};

const ISOLATED: &str = "SHARDFOLD_TEST_ISOLATED";

/// Whether `program` is on the `PATH`. If not, the test should return.
#[must_use]
pub fn require(program: &str) -> bool {
    let is_found = env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join(program).is_file());
    if !is_found {
        skip(&format!("`{program}` is not on the PATH"));
    }
    is_found
}

/// Whether this user may read and write the device. If not, the test should return.
#[must_use]
pub fn require_device(path: &str) -> bool {
    let opened = std::fs::File::options().read(true).write(true).open(path);
    opened.inspect_err(|error| skip(&format!("{path} cannot be opened: {error}"))).is_ok()
}

/// Runs the calling test again as root of new network, mount and process namespaces, and calls `test` there. Whatever
/// it mounts, connects or starts is invisible to the machine and ends with it.
pub fn isolated(test: impl FnOnce()) {
    if env::var_os(ISOLATED).is_some() {
        return test();
    }
    if !require("unshare") || !require("ip") {
        return;
    }
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"]);
        command.args(["sh", "-c", r#"ip link set lo up && mount -t tmpfs tmpfs /run && "$@""#, "sh"]);
        command
    };
    if !unshare().arg("true").stderr(Stdio::null()).status().unwrap().success() {
        return skip("this user cannot make namespaces");
    }
    let mut again = unshare();
    again.arg(env::current_exe().unwrap()).args([&test_name(), "--exact", "--nocapture"]).env(ISOLATED, "1");
    assert!(again.stdout(Stdio::null()).status().unwrap().success(), "the test failed in its namespaces; see above");
}

/// Prints a line that the test runner does not hide.
pub fn announce(line: &str) {
    io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

pub fn test_name() -> String {
    thread::current().name().expect("the runner names a test's thread after it").to_owned()
}

fn skip(reason: &str) {
    assert!(env::var_os("SHARDFOLD_TEST_NO_SKIP").is_none(), "this test may not be skipped, but {reason}");
    announce(&format!("SKIPPED {}: {reason}", test_name()));
}
