//! Detects that the embedded database's file was deleted or replaced. Connections to the old file
//! would keep working, but their writes would be invisible to other connections.

use std::{
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

pub(super) struct SqliteFile {
    path: PathBuf,
    /// The last inode at `path`, and when it was first observed.
    last_inode: Mutex<(Option<u64>, Instant)>,
}

impl SqliteFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, last_inode: Mutex::new((None, Instant::now())) }
    }

    /// Whether a connection of `connection_age` has the file that is now at `path` open.
    pub fn is_open_in_connection(&self, connection_age: Duration) -> bool {
        let inode = self.path.metadata().ok().map(|file| file.ino());
        let mut last_inode = self.last_inode.lock();
        if last_inode.0 != inode {
            *last_inode = (inode, Instant::now());
        }
        inode.is_some() && connection_age < last_inode.1.elapsed()
    }
}
