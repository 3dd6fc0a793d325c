//! One test of the `Store` interface, which every kind of store must pass.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::{Created, Destination, Found, Listed, Setup, Store, StoreOptions, Unreadable, WHOLE};
use crate::base::disk::LinuxDisk;
use crate::harness::{Azurite, Hdfs, Minio};
use crate::options::Section;

/// These names are in byte order, which differs from the order of a walk folder by folder.
const NAMES: [&str; 7] = ["a.1", "a/1", "a/b/c", "a/b0", "a0", "log.10", "log.9 é+%41"];

/// Checks the stores that `open` returns for two empty folders, one of whose names begins with the
/// other's.
fn check(open: impl Fn(&str) -> Arc<dyn Store>) {
    let store = open("logs");
    assert_eq!(list(&*store, 10), [], "a store that was never written to is empty");
    store.prepare().unwrap();
    let neighbour = open("logs2");
    neighbour.prepare().unwrap();
    create(&*neighbour, "other", b"other");

    check_create(&*store);
    check_list(&*store);
    check_read(&*store);
    check_versions(&*store);
    for name in NAMES.into_iter().chain(["never/created"]) {
        store.delete(name).unwrap();
        assert_eq!(store.look(name).unwrap(), Found::Absent, "{name}");
    }
    assert_eq!(list(&*store, 10), []);
    assert_eq!(list(&*neighbour, 10).len(), 1);
}

fn check_create(store: &dyn Store) {
    for name in NAMES {
        assert_eq!(store.look(name).unwrap(), Found::Absent, "{name}");
        assert_eq!(create(store, name, name.as_bytes()), Created::Yes, "{name}");
        assert_eq!(create(store, name, b"something else"), Created::Conflict, "{name}");
        let found = store.look(name).unwrap();
        assert!(matches!(found, Found::Object(object) if object.len == name.len() as u64));
        assert_eq!(read(store, name, WHOLE, None).unwrap(), name.as_bytes());
    }
}

fn check_list(store: &dyn Store) {
    let _not_yet_an_object = store.stage("a/staged", 0).unwrap();
    for limit in [1, 2, NAMES.len(), 1000] {
        let listed = list(store, limit);
        let listed: Vec<_> = listed.iter().map(|object| (&*object.name, object.size)).collect();
        assert_eq!(listed, NAMES.map(|name| (name, name.len() as u64)), "in pages of {limit}");
    }

    // A token stays good when the objects before it are deleted.
    let first = store.list(None, 2).unwrap();
    first.objects.iter().for_each(|object| store.delete(&object.name).unwrap());
    let rest = store.list(first.next_token.as_deref(), 1000).unwrap();
    assert_eq!(first.objects.len() + rest.objects.len(), NAMES.len());
}

fn check_read(store: &dyn Store) {
    create(store, "digits", b"0123456789");
    for (range, expected) in [
        (0..10, "0123456789"),
        (3..5, "34"),
        (7..u64::MAX, "789"),
        (7..100, "789"),
        (4..4, ""),
        (10..u64::MAX, ""),
        (20..30, ""),
    ] {
        let bytes = read(store, "digits", range.clone(), None).unwrap();
        assert_eq!(bytes, expected.as_bytes(), "{range:?}");
    }
    create(store, "empty", b"");
    for range in [WHOLE, 0..0, 0..10] {
        assert_eq!(read(store, "empty", range.clone(), None).unwrap(), b"");
        assert!(read(store, "absent", range, None).is_err());
    }
    store.delete("digits").unwrap();
    store.delete("empty").unwrap();
}

fn check_versions(store: &dyn Store) {
    let listed = || list(store, 1000).into_iter().find(|object| object.name == "v").unwrap();
    create(store, "v", b"the first version");
    let first = listed();
    assert_eq!(listed(), first);
    let mut out = BreaksOnce { bytes: Vec::new(), break_at: Some(4) };
    store.download(&first, &mut out).unwrap();
    assert_eq!((&*out.bytes, out.break_at), (&b"the first version"[..], None));

    store.delete("v").unwrap();
    create(store, "v", b"the second version");
    let error = read(store, "v", 4..10, Some(&first.version)).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&Unreadable::Replaced));
    assert_eq!(read(store, "v", 4..10, Some(&listed().version)).unwrap(), b"second");
    store.delete("v").unwrap();
}

/// A writer that fails once, after `break_at` bytes, so that a download must resume there.
struct BreaksOnce {
    bytes: Vec<u8>,
    break_at: Option<usize>,
}

impl Write for BreaksOnce {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.break_at.map_or(bytes.len(), |at| at - self.bytes.len());
        if room == 0 {
            self.break_at = None;
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        self.bytes.write(&bytes[..room.min(bytes.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn create(store: &dyn Store, name: &str, bytes: &[u8]) -> Created {
    let mut staged = store.stage(name, bytes.len() as u64).unwrap();
    staged.write_all(bytes).unwrap();
    staged.flush().unwrap();
    store.create(vec![(name.to_owned(), staged)]).remove(0).unwrap()
}

fn read(
    store: &dyn Store,
    name: &str,
    range: Range<u64>,
    version: Option<&str>,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    store.read(name, range, version, &mut bytes)?;
    Ok(bytes)
}

/// Lists the whole store in pages of `limit`, and sorts the objects by name.
fn list(store: &dyn Store, limit: usize) -> Vec<Listed> {
    let mut objects = Vec::new();
    let mut token = None;
    loop {
        let page = store.list(token.as_deref(), limit).unwrap();
        assert!(page.objects.len() <= limit);
        objects.extend(page.objects);
        token = page.next_token;
        if token.is_none() {
            objects.sort_by(|a, b| a.name.cmp(&b.name));
            return objects;
        }
    }
}

/// Checks the stores below `url`. `store_key` is the line `store = { … }` of a sink's config.
fn check_url(url: &str, store_key: &str) {
    let runtime = Runtime::new().unwrap();
    check(|folder| open(&format!("{url}/{folder}"), store_key, &runtime));
}

fn open(url: &str, store_key: &str, runtime: &Runtime) -> Arc<dyn Store> {
    let mut config: toml::Table = store_key.parse().unwrap();
    let options: StoreOptions = config.remove("store").unwrap().try_into().unwrap();

    let setup = Setup {
        disk: Arc::new(LinuxDisk),
        runtime: runtime.handle().clone(),
        halt: Default::default(),
        writer_id: 1,
        scratch_folder: std::env::temp_dir(),
    };
    let warnings = RefCell::default();
    let section = Section::root(Default::default(), "/".as_ref(), &warnings);
    Destination::parse(&section, "url", url, &options).unwrap().open(&options, &setup).unwrap()
}

/// Lists `s3://logs/shop` at a server that answers with `body`.
fn list_from(body: String) -> (Arc<dyn Store>, super::Page, Runtime) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let store_key = Minio::store_key(listener.local_addr().unwrap().port());
    let server = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(socket, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    });
    let runtime = Runtime::new().unwrap();
    let store = open("s3://logs/shop", &store_key, &runtime);
    let page = store.list(None, 10).unwrap();
    server.join().unwrap();
    (store, page, runtime)
}

#[test]
fn an_empty_continuation_token_ends_a_listing() {
    let body = "<ListBucketResult><IsTruncated>false</IsTruncated>\
                <NextContinuationToken></NextContinuationToken></ListBucketResult>";
    assert_eq!(list_from(body.to_owned()).1.next_token, None);
}

#[test]
fn an_odd_key_spoils_no_page() {
    let keys = ["a&amp;b", "a//b", "a/../b", "bell&#x7;", "folder/", "space ", "z"];
    let entries = keys.map(|key| {
        format!(
            "<Contents><Key>shop/{key}</Key><LastModified>1970-01-01T00:00:01.500Z</LastModified>\
             <ETag>&quot;v&quot;</ETag><Size>3</Size></Contents>"
        )
    });
    let (store, page, _runtime) =
        list_from(format!("<ListBucketResult>{}</ListBucketResult>", entries.concat()));
    let expected = ["a&b", "z", "a//b", "a/../b", "bell\x07", "space "].map(|name| Listed {
        name: name.to_owned(),
        size: 3,
        version: "\"v\"".to_owned(),
        modified_ms: 1500,
        linked_name: None,
    });
    assert_eq!(page.objects, expected);
    let error = read(&*store, "a//b", WHOLE, None).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&Unreadable::OddName));
}

#[test]
fn a_folder_keeps_the_contract() {
    let folder = TempDir::new().unwrap();
    check_url(folder.path().to_str().unwrap(), "store = {}");
}

#[test]
fn a_folder_that_is_missing_does_not_call_its_objects_absent() {
    let mount_point = TempDir::new().unwrap();
    let store = super::LocalStore::new(Arc::new(LinuxDisk), mount_point.path().join("logs"), 1, 1);
    assert_eq!(store.look("a").unwrap(), Found::Unknown);
}

#[test]
#[ignore = "needs MinIO"]
fn s3_keeps_the_contract() {
    let minio = Minio::start();
    check_url("s3://logs/shop", &Minio::store_key(minio.port));
}

#[test]
#[ignore = "needs Azurite"]
fn azure_keeps_the_contract() {
    let azurite = Azurite::start();
    check_url("az://logs/shop", &azurite.store_key("account_key", Azurite::KEY));
}

#[test]
#[ignore = "needs Hadoop"]
fn hdfs_keeps_the_contract() {
    let hdfs = Hdfs::start();
    check_url(&hdfs.url("/shop"), "store = {}");
}
