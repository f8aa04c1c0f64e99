//! Flags that cannot work are refused before the node looks for etcd.

use tempfile::TempDir;

use crate::support::{Host, shardfold};

#[test]
fn unusable_cluster_flags_are_refused_with_their_cure() {
    let etcd = format!("--etcd=http://{}", Host::LOOPBACK.free_address());
    let cases: [(&[&str], &str); 7] = [
        (&[&etcd], "--etcd needs --node"),
        (&["--roles=shard"], "--roles needs --etcd"),
        (&["--reseed-etcd"], "need --etcd"),
        (&[&etcd, "--node=a", "--roles=data"], "[data] is not a role"),
        (&[&etcd, "--node=a/b"], "--node takes"),
        (&[&etcd, "--node=a", "--advertise=localhost:port"], "is not HOST or HOST:PORT"),
        (&["--etcd=127.0.0.1", "--node=a", "--insecure"], "is not an etcd URL"),
    ];
    for (flags, cure) in cases {
        let (data, mut command) = (TempDir::new().unwrap(), shardfold());
        command.args(["serve", "--http=127.0.0.1:0", "--grpc=127.0.0.1:0", "--data"]).arg(data.path());
        let output = command.args(flags).output().unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && printed.contains(cure), "{flags:?} gave {printed}");
    }
}
