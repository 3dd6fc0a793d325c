//! Listing and reading files in HDFS.

use std::io::Write;

use anyhow::Result;
use futures::StreamExt;
use hdfs_native::{Client, HdfsError};

use super::browse::Browse;
use super::setup::Setup;
use super::upload::REPLY_WITHIN;

pub struct HdfsFolder {
    pub client: Client,
    pub root: String,
    pub setup: Setup,
}

impl HdfsFolder {
    fn wait<T>(&self, step: impl Future<Output = T>) -> Result<T> {
        self.setup.runtime.block_on(self.setup.within(REPLY_WITHIN, step))
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root.trim_end_matches('/'))
    }

    /// Each name in a folder, and whether it is a folder's.
    fn entries(&self, folder: &str) -> Result<Vec<(String, bool)>> {
        let found = match self.wait(self.client.list_status(folder, false))? {
            Err(HdfsError::FileNotFound(_)) => Vec::new(),
            found => found?,
        };
        let name_of = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        Ok(found.iter().map(|status| (name_of(&status.path), status.isdir)).collect())
    }
}

impl Browse for HdfsFolder {
    fn list(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (folder, _) in self.entries(&self.root)?.iter().filter(|(_, is_folder)| *is_folder) {
            let files = self.entries(&self.path(folder))?;
            names.extend(files.iter().map(|(file, _)| format!("{folder}/{file}")));
        }
        Ok(names)
    }

    fn read(&self, name: &str, out: &mut dyn Write) -> Result<()> {
        let file = self.wait(self.client.read(&self.path(name)))??;
        // The client starts its tasks as soon as the stream is made.
        let _in_runtime = self.setup.runtime.enter();
        let mut chunks = Box::pin(file.read_range_stream(0, file.file_length()));
        while let Some(chunk) = self.wait(chunks.next())? {
            out.write_all(&chunk?)?;
        }
        Ok(())
    }
}
