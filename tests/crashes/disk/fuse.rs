//! Answers the kernel's calls from the tree, unless they are to fail.

use std::ffi::OsStr;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, LockOwner,
    OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry,
    ReplyStatfs, ReplyWrite, Request, TimeOrNow, WriteFlags,
};
use parking_lot::Mutex;
use rand::RngExt;

use super::tree::{Content, File, Folder, Id};
use super::{Call, State};

/// Nothing changes behind the kernel's back while the tree is mounted.
const CACHE_TIME: Duration = Duration::from_secs(3600);
/// A sync takes time, so that a crash can fall between a change and its sync.
const LONGEST_SYNC: Duration = Duration::from_millis(1);
/// The disk claims to be this large and empty, which keeps the node's reserve small.
const PAGES: u64 = 2048;
const PAGE_BYTES: u32 = 4096;

pub struct Driver(pub Arc<Mutex<State>>);

impl Driver {
    fn add(&self, parent: INodeNo, name: &OsStr, content: Content) -> Result<FileAttr, Errno> {
        let mut state = self.0.lock();
        state.permit_name(Call::Write, parent.0, text(name))?;
        let id = state.tree.add(parent.0, text(name), content);
        Ok(state.attributes(id))
    }

    fn remove(&self, parent: INodeNo, name: &OsStr) -> Result<(), Errno> {
        let mut state = self.0.lock();
        state.permit_name(Call::Remove, parent.0, text(name))?;
        let id = state.tree.find(parent.0, text(name)).ok_or(Errno::ENOENT)?;
        if matches!(&state.tree.node(id).content, Content::Folder(folder) if !folder.entries.is_empty()) {
            return Err(Errno::ENOTEMPTY);
        }
        state.tree.change(parent.0, &[(text(name), None)]);
        Ok(())
    }

    fn take_time(&self) {
        let pause = LONGEST_SYNC.mul_f64(self.0.lock().rng.random());
        thread::sleep(pause);
    }
}

impl Filesystem for Driver {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let mut state = self.0.lock();
        let id = state.tree.find(parent.0, text(name));
        answer_entry(reply, id.map(|id| state.attributes(id)).ok_or(Errno::ENOENT));
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        reply.attr(&CACHE_TIME, &self.0.lock().attributes(node.0));
    }

    fn setattr(
        &self,
        _: &Request,
        node: INodeNo,
        _: Option<u32>,
        _: Option<u32>,
        _: Option<u32>,
        size: Option<u64>,
        _: Option<TimeOrNow>,
        _: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let mut state = self.0.lock();
        if let Some(len) = size {
            if let Err(error) = state.permit(Call::Truncate, node.0) {
                return reply.error(error);
            }
            state.tree.file(node.0).set_len(len as usize);
        }
        reply.attr(&CACHE_TIME, &state.attributes(node.0));
    }

    fn mkdir(&self, _: &Request, parent: INodeNo, name: &OsStr, _: u32, _: u32, _: Owner, reply: ReplyEntry) {
        answer_entry(reply, self.add(parent, name, Content::Folder(Folder::default())));
    }

    fn create(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: u32,
        _: u32,
        _: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        match self.add(parent, name, Content::File(File::default())) {
            Ok(added) => reply.created(&CACHE_TIME, &added, Generation(0), FileHandle(0), FopenFlags::empty()),
            Err(error) => reply.error(error),
        }
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        answer(reply, self.remove(parent, name));
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        answer(reply, self.remove(parent, name));
    }

    fn rename(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        _: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        if new_parent != parent {
            return reply.error(Errno::EXDEV);
        }
        let mut state = self.0.lock();
        let id = state.tree.find(parent.0, text(name));
        let permit = state.permit_name(Call::Rename, parent.0, text(new_name));
        answer(reply, permit.map(|()| state.tree.change(parent.0, &[(text(name), None), (text(new_name), id)])));
    }

    fn link(&self, _: &Request, node: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let mut state = self.0.lock();
        let permit = state.permit_name(Call::Write, parent.0, text(name));
        let linked = permit.map(|()| state.tree.change(parent.0, &[(text(name), Some(node.0))]));
        answer_entry(reply, linked.map(|()| state.attributes(node.0)));
    }

    fn read(
        &self,
        _: &Request,
        node: INodeNo,
        _: FileHandle,
        offset: u64,
        len: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let mut state = self.0.lock();
        let rest = state.tree.file(node.0).bytes.get(offset as usize..).unwrap_or_default();
        reply.data(&rest[..rest.len().min(len as usize)]);
    }

    fn write(
        &self,
        _: &Request,
        node: INodeNo,
        _: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let mut state = self.0.lock();
        let len = match state.permit(Call::Write, node.0) {
            Ok(()) => data.len(),
            // A disk often fills up in the middle of a write.
            Err(Errno::ENOSPC) if data.len() > 1 && state.rng.random() => data.len() / 2,
            Err(error) => return reply.error(error),
        };
        state.tree.file(node.0).write(offset as usize, &data[..len]);
        reply.written(len as u32);
    }

    fn fallocate(&self, _: &Request, node: INodeNo, _: FileHandle, _: u64, _: u64, _: i32, reply: ReplyEmpty) {
        answer(reply, self.0.lock().permit(Call::Write, node.0));
    }

    fn fsync(&self, _: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.take_time();
        let mut state = self.0.lock();
        let (permit, is_written) = (state.permit(Call::SyncFile, node.0), state.is_failed_sync_written);
        match permit {
            Ok(()) => state.tree.file(node.0).sync(),
            Err(_) if state.is_frozen => {}
            Err(_) => state.tree.file(node.0).fail_sync(is_written),
        }
        answer(reply, permit);
    }

    fn fsyncdir(&self, _: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.take_time();
        let mut state = self.0.lock();
        answer(reply, state.permit(Call::SyncFolder, node.0).map(|()| state.tree.folder(node.0).sync()));
    }

    /// Ids serve as offsets, since they stay the same while entries are removed.
    fn readdir(&self, _: &Request, node: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        let mut state = self.0.lock();
        let mut entries: Vec<_> = state.tree.folder(node.0).entries.clone().into_iter().collect();
        entries.sort_by_key(|&(_, id)| id);
        for (name, id) in entries.into_iter().filter(|&(_, id)| id > offset) {
            if reply.add(INodeNo(id), id, state.attributes(id).kind, name) {
                break;
            }
        }
        reply.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        reply.statfs(PAGES, PAGES, PAGES, PAGES, PAGES, PAGE_BYTES, 255, PAGE_BYTES);
    }
}

impl State {
    fn permit(&mut self, call: Call, id: Id) -> Result<(), Errno> {
        let path = self.tree.node(id).path.clone();
        self.permit_path(call, &path)
    }

    fn permit_name(&mut self, call: Call, parent: Id, name: &str) -> Result<(), Errno> {
        let path = self.tree.path(parent, name);
        self.permit_path(call, &path)
    }

    fn permit_path(&mut self, call: Call, path: &str) -> Result<(), Errno> {
        if self.is_frozen {
            return Err(Errno::EIO);
        }
        if !(self.fails)(call, path) {
            return Ok(());
        }
        self.failures += 1;
        Err(if call == Call::Write { Errno::ENOSPC } else { Errno::EIO })
    }

    fn attributes(&mut self, id: Id) -> FileAttr {
        let (kind, size) = match &self.tree.node(id).content {
            Content::File(file) => (FileType::RegularFile, file.bytes.len() as u64),
            Content::Folder(_) => (FileType::Directory, 0),
        };
        let now = SystemTime::now();
        FileAttr {
            ino: INodeNo(id),
            size,
            blocks: size.div_ceil(512),
            atime: now,
            mtime: now,
            ctime: now,
            crtime: now,
            kind,
            perm: 0o700,
            nlink: 1,
            uid: 0,
            gid: 0,
            rdev: 0,
            blksize: PAGE_BYTES,
            flags: 0,
        }
    }
}

fn answer(reply: ReplyEmpty, outcome: Result<(), Errno>) {
    match outcome {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(error),
    }
}

fn answer_entry(reply: ReplyEntry, outcome: Result<FileAttr, Errno>) {
    match outcome {
        Ok(attributes) => reply.entry(&CACHE_TIME, &attributes, Generation(0)),
        Err(error) => reply.error(error),
    }
}

fn text(name: &OsStr) -> &str {
    name.to_str().expect("the node's files have plain names")
}
