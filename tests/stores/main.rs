//! S3, HDFS, Azure and Google Cloud Storage. Each server's own client reads the objects back.

mod azure;
mod company;
mod failover;
mod gcs;
mod hdfs;
mod kerberos;
mod keys;
mod refusals;
mod source;

/// The content of the files that Hive would read.
fn visible(files: &[(String, Vec<u8>)]) -> Vec<Vec<u8>> {
    let is_hidden = |name: &str| name.split('/').any(|part| part.starts_with(['.', '_']));
    files.iter().filter(|(name, _)| !is_hidden(name)).map(|(_, body)| body.clone()).collect()
}
