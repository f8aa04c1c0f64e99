//! A real etcd of one member.

use std::ops::{Deref, DerefMut};
use std::path::Path;

use super::{Daemon, Host, command};

pub struct Etcd {
    pub url: String,
    daemon: Daemon,
}

impl Etcd {
    /// Keeps its data and its log in `folder`. Clients use `https` if `flags` give it a certificate.
    pub fn start(folder: &Path, host: Host, flags: &[&str]) -> Self {
        let scheme = if flags.iter().any(|flag| flag.starts_with("--cert-file")) { "https" } else { "http" };
        let (url, peer) = (format!("{scheme}://{}", host.free_address()), format!("http://{}", host.free_address()));
        let mut args = vec![
            format!("--data-dir={}", folder.join("etcd").display()),
            format!("--listen-client-urls={url}"),
            format!("--advertise-client-urls={url}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ];
        args.extend(flags.iter().map(|&flag| flag.to_owned()));
        let daemon = Daemon::spawn(host, "etcd", args, "ready to serve client requests", folder.join("etcd.log"));
        daemon.wait_until_ready();
        Self { url, daemon }
    }

    /// What `etcdctl` prints.
    #[track_caller]
    pub fn control(&self, args: &[&str]) -> String {
        self.try_control(args).unwrap()
    }

    pub fn try_control(&self, args: &[&str]) -> Result<String, String> {
        let flags = ["--endpoints", &self.url, "--dial-timeout=1m", "--command-timeout=1m"];
        let output = command("etcdctl").args(flags).args(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }
}

impl Deref for Etcd {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

impl DerefMut for Etcd {
    fn deref_mut(&mut self) -> &mut Daemon {
        &mut self.daemon
    }
}
