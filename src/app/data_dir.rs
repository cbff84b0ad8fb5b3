//! The files in `--data-dir`.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use secrecy::{ExposeSecret, SecretString};

use crate::{config::Secret, event_log::LogIdentity};

#[derive(Clone, Debug)]
pub(super) struct DataDir(PathBuf);

impl DataDir {
    pub fn new(path: &Path) -> Self {
        Self(path.into())
    }

    /// Names the directory in error messages.
    pub fn get_description(&self) -> String {
        format!("the data dir {}", self.0.display())
    }

    pub fn create_directory(&self) -> Result<()> {
        let create = || {
            let path = std::path::absolute(&self.0)?;
            let missing_count =
                path.ancestors().take_while(|directory| !directory.exists()).count();
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            // Syncs each new directory entry: a power failure that loses one also loses the log.
            path.ancestors()
                .skip(1)
                .take(missing_count)
                .try_for_each(|parent| File::open(parent)?.sync_all())
        };
        create().with_context(|| format!("cannot create {}", self.get_description()))
    }

    /// The lock is held until the returned file is dropped or the process exits.
    pub fn acquire_lock(&self) -> Result<File> {
        let path = self.0.join("serve.lock");
        let file =
            File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => {
                bail!("{} is in use by another `seckill serve`", self.get_description())
            }
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }

    pub fn get_log_path(&self) -> PathBuf {
        self.0.join("log.sqlite")
    }

    pub fn get_orders_path(&self) -> PathBuf {
        self.0.join("orders.sqlite")
    }

    fn get_identity_path(&self) -> PathBuf {
        self.0.join("log-identity.json")
    }

    /// Returns `None` if no server has opened a log with this directory.
    pub fn read_identity(&self) -> Result<Option<LogIdentity>> {
        let path = self.get_identity_path();
        let identity = read_optional_file(&path)?.map(|json| serde_json::from_str(&json));
        identity.transpose().with_context(|| format!("{} is corrupt", path.display()))
    }

    pub fn write_identity(&self, identity: &LogIdentity) -> Result<()> {
        self.write_atomically(&self.get_identity_path(), &serde_json::to_string(identity)?)
    }

    fn get_moved_topic_path(&self) -> PathBuf {
        self.0.join("moved-to-topic")
    }

    /// Returns the topic to which `move-log` has started to copy the embedded log.
    pub fn read_moved_topic(&self) -> Result<Option<String>> {
        Ok(read_optional_file(&self.get_moved_topic_path())?.map(|topic| topic.trim().into()))
    }

    pub fn write_moved_topic(&self, topic: &str) -> Result<()> {
        self.write_atomically(&self.get_moved_topic_path(), topic)
    }

    pub fn get_secret_path(&self, secret: Secret) -> PathBuf {
        self.0.join(secret.get_config_key().replace('_', "-"))
    }

    pub fn read_secret(&self, secret: Secret) -> Result<Option<Vec<SecretString>>> {
        let path = self.get_secret_path(secret);
        let secrets = read_optional_file(&path)?.map(|secrets| secret.parse_list(&secrets.into()));
        secrets.transpose().with_context(|| format!("in {}", path.display()))
    }

    /// The caller must hold the lock.
    pub fn read_or_generate_secret(&self, secret: Secret) -> Result<Vec<SecretString>> {
        if let Some(secrets) = self.read_secret(secret)? {
            return Ok(secrets);
        }
        let generated = Secret::generate_secret();
        self.write_atomically(&self.get_secret_path(secret), generated.expose_secret())?;
        Ok(vec![generated])
    }

    /// Replaces `path` atomically and durably, with mode 0600.
    fn write_atomically(&self, path: &Path, line: &str) -> Result<()> {
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            writeln!(file, "{line}")?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            File::open(&self.0)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

fn read_optional_file(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}
