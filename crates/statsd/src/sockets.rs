//! Opens the sockets that the settings ask for.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use shardfold_model::{Error, Result};

use crate::datagrams::{self, Datagrams};
use crate::settings::Settings;
use crate::streams;

/// Open, but not yet read.
pub struct Sockets {
    pub(crate) udp_address: Option<SocketAddr>,
    pub(crate) tcp_address: Option<SocketAddr>,
    pub(crate) datagrams: Vec<Datagrams>,
    pub(crate) tcp: Option<TcpListener>,
    pub(crate) file: Option<SocketFile>,
    /// By which Linux lists the UDP socket.
    pub(crate) udp_inode: Option<u64>,
}

/// Removed when dropped.
pub(crate) struct SocketFile(PathBuf);

impl Sockets {
    pub fn bind(settings: &Settings) -> Result<Self> {
        let mut sockets = Self {
            udp_address: None,
            tcp_address: None,
            datagrams: Vec::new(),
            tcp: None,
            file: None,
            udp_inode: None,
        };
        if let Some(address) = settings.udp {
            let socket = UdpSocket::bind(address).map_err(|error| cannot_listen(address, "--statsd", &error))?;
            sockets.udp_address = Some(socket.local_addr()?);
            sockets.udp_inode =
                std::fs::metadata(format!("/proc/self/fd/{}", socket.as_raw_fd())).ok().map(|file| file.ino());
            sockets.datagrams.push(Datagrams::udp(socket.into())?);
        }
        if let Some(address) = settings.tcp {
            let listener =
                TcpListener::bind(address).map_err(|error| cannot_listen(address, "--statsd-tcp", &error))?;
            listener.set_nonblocking(true)?;
            sockets.tcp_address = Some(listener.local_addr()?);
            sockets.tcp = Some(listener);
        }
        if let Some(path) = &settings.socket {
            let socket = bind_file(path).map_err(|error| cannot_listen(path.display(), "--statsd-socket", &error))?;
            sockets.file = Some(SocketFile(path.clone()));
            sockets.datagrams.push(Datagrams::unix(OwnedFd::from(socket).into())?);
        }
        Ok(sockets)
    }

    /// The most that reading them holds.
    pub(crate) fn buffer_bytes(&self) -> usize {
        self.datagrams.len() * datagrams::BUFFER_BYTES + self.tcp.as_ref().map_or(0, |_| streams::BUFFER_BYTES)
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if let Err(error) = std::fs::remove_file(&self.0) {
            tracing::warn!(%error, path = %self.0.display(), "cannot remove StatsD's socket");
        }
    }
}

/// How many packets the kernel dropped because the UDP socket's buffer was full. Only Linux tells.
pub(crate) fn kernel_drops(inode: u64) -> Option<u64> {
    const INODE_COLUMN: usize = 9;
    let in_table = |table: &str| {
        let is_own =
            |row: &&str| row.split_whitespace().nth(INODE_COLUMN).and_then(|own| own.parse().ok()) == Some(inode);
        std::fs::read_to_string(table).ok()?.lines().find(is_own)?.split_whitespace().last()?.parse().ok()
    };
    in_table("/proc/self/net/udp").or_else(|| in_table("/proc/self/net/udp6"))
}

/// Replaces a socket that a crash left behind, but no other file and no socket that is in use.
fn bind_file(path: &Path) -> io::Result<UnixDatagram> {
    let is_socket = std::fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    if is_socket
        && UnixDatagram::unbound()?.connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    {
        std::fs::remove_file(path)?;
    }
    UnixDatagram::bind(path)
}

fn cannot_listen(place: impl std::fmt::Display, flag: &str, error: &io::Error) -> Error {
    Error::illegal_argument(format!("cannot listen on {place}; choose another with {flag}: {error}"))
}
