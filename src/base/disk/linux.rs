//! The real file system.

use std::any::Any;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::UNIX_EPOCH;

use bytes::{BufMut, Bytes, BytesMut};
use rustix::fs::{Advice, AtFlags, CWD, FallocateFlags, RenameFlags};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::traits::{Access, Disk, Entry, File, FileKind, Listing, Stat};

/// `syncfs` also waits for other programs' writes, so it pays only with this many files.
const SYNCFS_FROM_FILES: usize = 16;
/// ext4, XFS and Btrfs. Elsewhere, as on FUSE, `syncfs` may do nothing.
const SYNCFS_TRUSTED_ON: [u32; 3] = [0xEF53, 0x5846_5342, 0x9123_683E];

pub struct LinuxDisk;

struct LinuxFile(fs::File);

pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If the kernel refuses, `files_at_once` is smaller and all still works.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// How many files one thread may hold open in order to sync them together.
pub fn files_at_once() -> usize {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (limit / 12).clamp(4, 256) as usize
}

impl Disk for LinuxDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let mut options = fs::OpenOptions::new();
        match access {
            Access::Read => options.custom_flags(libc::O_NONBLOCK),
            Access::Write => options.write(true).create(true),
            Access::Unnamed => options.write(true).custom_flags(libc::O_TMPFILE),
        };
        Ok(Arc::new(LinuxFile(options.read(true).open(path)?)))
    }

    fn list(&self, folder: &Path) -> io::Result<Listing> {
        Ok(Box::new(fs::read_dir(folder)?.map(|entry| {
            let entry = entry?;
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            Ok(Entry { name: entry.file_name(), is_folder, is_link })
        })))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        fs::metadata(path).map(to_stat)
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS takes no flags.
            Err(Errno::INVAL) if to.symlink_metadata().is_ok() => Err(Errno::EXIST.into()),
            Err(Errno::INVAL) => fs::rename(from, to),
            outcome => Ok(outcome?),
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_tree(&self, folder: &Path) -> io::Result<()> {
        fs::remove_dir_all(folder)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        sync_if_possible(&fs::File::open(folder)?)
    }

    fn sync_together(&self, files: &[Arc<dyn File>]) -> io::Result<()> {
        let mut by_device = BTreeMap::<u64, Vec<&fs::File>>::new();
        for file in files {
            let LinuxFile(file) =
                (&**file as &dyn Any).downcast_ref().ok_or(ErrorKind::InvalidInput)?;
            by_device.entry(file.metadata()?.dev()).or_default().push(file);
        }
        for files in by_device.values() {
            if files.len() < SYNCFS_FROM_FILES
                || !SYNCFS_TRUSTED_ON.contains(&(rustix::fs::fstatfs(files[0])?.f_type as u32))
            {
                files.iter().try_for_each(|file| sync_if_possible(file))?;
                continue;
            }
            rustix::fs::syncfs(files[0])?;
            // Before Linux 5.8, `syncfs` does not report write errors.
            for file in files {
                sync_range(file, libc::SYNC_FILE_RANGE_WAIT_BEFORE)?;
            }
            // Without a journal, ext4 writes metadata after its last cache flush.
            sync_if_possible(files[0])?;
        }
        Ok(())
    }
}

impl File for LinuxFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.0.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(len) => filled += len,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    /// Reads without zeroing the buffer first, which would cost a third as much as the read.
    fn read_onto(&self, buffer: &mut BytesMut, len: usize, offset: u64) -> io::Result<()> {
        buffer.reserve(len);
        let mut filled = 0;
        while filled < len {
            let room = &mut buffer.spare_capacity_mut()[..len - filled];
            let found = match rustix::io::pread(&self.0, room, offset + filled as u64) {
                Ok(([], _)) => break,
                Ok((found, _)) => found.len(),
                Err(Errno::INTR) => continue,
                Err(error) => return Err(error.into()),
            };
            // SAFETY: the kernel has just written these bytes.
            unsafe { buffer.advance_mut(found) };
            filled += found;
        }
        Ok(())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn stat(&self) -> io::Result<Stat> {
        self.0.metadata().map(to_stat)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.0.set_len(size)
    }

    fn reserve(&self, size: u64) -> io::Result<()> {
        match rustix::fs::fallocate(&self.0, FallocateFlags::KEEP_SIZE, 0, size.max(1)) {
            Err(Errno::OPNOTSUPP) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn link(&self, path: &Path) -> io::Result<()> {
        let own_path = format!("/proc/self/fd/{}", self.0.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, own_path, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    /// A read lease is refused exactly when a writer has the file open.
    fn has_writer(&self) -> Option<bool> {
        // A writer that turns up while we hold the lease sends SIGIO, which would end the process.
        static IGNORE_SIGIO: Once = Once::new();
        // SAFETY: ignoring a signal installs no handler.
        IGNORE_SIGIO.call_once(|| unsafe {
            libc::signal(libc::SIGIO, libc::SIG_IGN);
        });
        // SAFETY: the descriptor is open, and the call takes no pointer.
        let lease = |kind: i32| unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_SETLEASE, kind) };
        if lease(libc::F_RDLCK) == 0 {
            lease(libc::F_UNLCK);
            return Some(false);
        }
        let refused = io::Error::last_os_error().kind() == ErrorKind::WouldBlock;
        // NFS and SMB refuse in the same way whenever the server has not delegated the file.
        let is_remote = |kind: u32| matches!(kind, 0x6969 | 0xFF53_4D42 | 0xFE53_4D42);
        (refused && !is_remote(rustix::fs::fstatfs(&self.0).ok()?.f_type as u32)).then_some(true)
    }

    fn map(&self) -> io::Result<Bytes> {
        // SAFETY: only our own scratch files are mapped, once they are complete.
        Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(&self.0) }?))
    }

    fn shed_cache(&self) {
        let _ = rustix::fs::fadvise(&self.0, 0, None, Advice::DontNeed);
    }

    fn start_writeback(&self) {
        // Without a wait flag this consumes no error: the next sync still reports it.
        let _ = sync_range(&self.0, libc::SYNC_FILE_RANGE_WRITE);
    }
}

fn sync_range(file: &fs::File, flags: u32) -> io::Result<()> {
    // SAFETY: the descriptor is open, and the call takes no pointer.
    match unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Read-only file systems have nothing to sync, and some say so with an error.
fn sync_if_possible(file: &fs::File) -> io::Result<()> {
    let is_read_only = || {
        rustix::fs::fstatvfs(file)
            .is_ok_and(|system| system.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY))
    };
    match rustix::fs::fsync(file) {
        Err(Errno::INVAL) => Ok(()),
        Err(Errno::ROFS) if is_read_only() => Ok(()),
        outcome => Ok(outcome?),
    }
}

fn to_stat(metadata: fs::Metadata) -> Stat {
    let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Stat {
        kind: match metadata.file_type() {
            kind if kind.is_file() => FileKind::Regular,
            kind if kind.is_dir() => FileKind::Folder,
            _ => FileKind::Other,
        },
        inode: metadata.ino(),
        born_ns: born.map(|age| age.as_nanos() as i64),
        modified_ns: (metadata.mtime().saturating_mul(1_000_000_000))
            .saturating_add(metadata.mtime_nsec()),
        size: metadata.len(),
    }
}
