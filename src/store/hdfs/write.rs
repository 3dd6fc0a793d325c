//! Writes one file to HDFS, even while a DataNode is dead.
//!
//! The NameNode keeps offering a dead DataNode for ten minutes, and the client cannot exclude it.
//! So a write that fails is started again until the NameNode happens to offer only living nodes.
//! These later tries write the file as one block, so that they need such luck only once. After a
//! few tries they ask for only two replicas, since a small cluster may have no more living nodes,
//! and the NameNode is then told to add the other replicas.

use std::time::{Duration, Instant};

use bytes::Bytes;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, HdfsError, Result, WriteOptions};

use super::NOT_RECURSIVE;
use crate::store::network::{Progress, WINDOW_TIME};

/// The number of tries for one file. With one of three nodes dead, all of them fail for one object
/// in 50,000, and the sink then tries that object again.
const TRIES: u32 = 30;
const TRIES_WITH_ALL_REPLICAS: u32 = 3;
const FEWEST_REPLICAS: u32 = 2;
/// A block size that is a multiple of this unit suits every usual setting of a cluster.
const BLOCK_UNIT_BYTES: u64 = 1 << 20;
const STEP_BYTES: usize = 64 << 10;
/// The pause before each sync. The client takes no notice when DataNodes refuse a block because one
/// of them is dead, and finds out only when they close the connection. If it has asked for a sync
/// by then, that sync never returns. So the closing is given time to come first.
const REFUSAL_ARRIVES_WITHIN: Duration = Duration::from_millis(250);

pub struct FileUpload<'a> {
    pub client: &'a Client,
    pub path: &'a str,
    pub bytes: Bytes,
    pub progress: &'a Progress,
    /// The number of bytes that the link is known to carry within `WINDOW_TIME`.
    pub window_bytes: u64,
}

impl FileUpload<'_> {
    /// Writes the file. Returns the first failure that the write had to go around, if there was
    /// one.
    pub async fn run(&self) -> Result<Option<HdfsError>> {
        let Self { client, path, .. } = *self;
        let first_failure =
            match self.fill(client.create(path, WriteOptions::default()).await?).await {
                Err(error) if may_be_a_dead_node(&error) => error,
                outcome => return outcome.map(|()| None),
            };
        let usual = client.get_file_info(path).await?;
        let replicas = usual.replication.unwrap_or(1);
        let one_block = (self.bytes.len() as u64).next_multiple_of(BLOCK_UNIT_BYTES);
        let block_size = usual.blocksize.max(Some(one_block));
        for tries in 1..TRIES {
            let has_fewer_replicas = tries >= TRIES_WITH_ALL_REPLICAS && replicas > FEWEST_REPLICAS;
            let replication = has_fewer_replicas.then_some(FEWEST_REPLICAS);
            client.delete(path, NOT_RECURSIVE).await?;
            let options = WriteOptions { block_size, replication, ..WriteOptions::default() };
            match self.fill(client.create(path, options).await?).await {
                Err(error) if may_be_a_dead_node(&error) => continue,
                outcome => outcome?,
            }
            if has_fewer_replicas {
                client.set_replication(path, replicas).await?;
            }
            return Ok(Some(first_failure));
        }
        Err(HdfsError::DataTransferError(format!(
            "no DataNodes took the file in {TRIES} tries ({first_failure})"
        )))
    }

    /// Writes the bytes to `file` and closes it. The client queues megabytes without showing their
    /// progress. So this function waits for the DataNodes after each stretch of bytes, and doubles
    /// the stretch for as long as they answer quickly.
    async fn fill(&self, mut file: FileWriter) -> Result<()> {
        let mut rest = self.bytes.clone();
        let mut stretch = self.window_bytes;
        let mut queued = 0;
        let mut began = Instant::now();
        while !rest.is_empty() {
            if queued >= stretch {
                tokio::time::sleep(REFUSAL_ARRIVES_WITHIN).await;
                match file.hsync().await {
                    // The client cannot sync an erasure-coded file, and says so with
                    // `OperationFailed`.
                    Ok(()) | Err(HdfsError::OperationFailed(_)) => self.progress.step(),
                    Err(error) => return Err(error),
                }
                if began.elapsed() < WINDOW_TIME / 2 {
                    stretch *= 2;
                }
                queued = 0;
                began = Instant::now();
            }
            queued += file.write_bytes(rest.split_to(rest.len().min(STEP_BYTES))).await? as u64;
            self.progress.step();
        }
        file.close().await?;
        self.progress.step();
        Ok(())
    }
}

/// Returns whether a dead DataNode could have caused the error. If the NameNode caused it, the next
/// call to the NameNode fails too, which ends the tries.
fn may_be_a_dead_node(error: &HdfsError) -> bool {
    matches!(error, HdfsError::IOError(_) | HdfsError::DataTransferError(_))
}
