//! Encrypts the originals of rejected events, so that only a replay can read them.
//!
//! An object that is built again must have the same bytes. So an original is either encrypted once,
//! before it enters a channel, or by a sink with a nonce that depends on the event's position.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use super::original::Original;
use crate::base::disk::absent_is_none;
use crate::options::Secret;

const KEY_FILE: &str = "rejected.key";
/// An original is padded to a multiple of this, so that a record gives away only the rough length
/// of what it hides.
const PADDED_TO_BYTES: usize = 32;

/// The keys of an agent: those in `rejected_key`, and the one in its data folder.
pub struct RejectedKeys {
    configured: Vec<Arc<LessSafeKey>>,
    data_dir: PathBuf,
    /// The data folder's key that was last used to encrypt.
    in_use: Mutex<Option<StoredKey>>,
}

struct StoredKey {
    secret: String,
    key: Arc<LessSafeKey>,
}

/// An encryptor for the originals of one batch. It gets its key when it first needs one.
pub struct Encryptor<'a> {
    keys: &'a RejectedKeys,
    key: Option<Arc<LessSafeKey>>,
}

impl Encryptor<'_> {
    /// Returns the nonce and the ciphertext in Base64.
    pub fn encrypt(&mut self, original: &Original) -> Result<String> {
        let mut nonce = [0; NONCE_LEN];
        getrandom::fill(&mut nonce).context("cannot get random bytes")?;
        self.encrypt_with_nonce(original, nonce)
    }

    /// Encrypts with the caller's nonce, for a text that must be the same each time. With GCM-SIV,
    /// a nonce that repeats reveals only whether two originals are equal.
    pub fn encrypt_with_nonce(
        &mut self,
        original: &Original,
        nonce: [u8; NONCE_LEN],
    ) -> Result<String> {
        let key = match &mut self.key {
            Some(key) => key,
            absent => absent.insert(self.keys.current()?),
        };
        let mut bytes = original.encode();
        bytes.resize(bytes.len().next_multiple_of(PADDED_TO_BYTES), 0);
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .context("cannot encrypt a rejected event")?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &bytes].concat()))
    }
}

impl RejectedKeys {
    /// The length of the shortest secret. Anyone who can read a record can try guesses on it.
    pub const SECRET_BYTES_MIN: usize = 16;

    pub fn new(secrets: &[Secret], data_dir: &Path) -> Self {
        let configured = secrets.iter().map(|secret| derive(secret.expose()).into()).collect();
        Self { configured, data_dir: data_dir.to_owned(), in_use: Mutex::default() }
    }

    /// Returns a text that changes whenever the configured key for encrypting does.
    pub fn fingerprint(&self) -> Option<String> {
        let key = Some(self.configured.first()?.clone());
        Encryptor { keys: self, key }.encrypt_with_nonce(&Original::default(), [0; NONCE_LEN]).ok()
    }

    /// Makes the data folder's key now, since the disk may be full by the time that an event needs
    /// it. A failure is reported only then.
    pub fn prepare(&self) {
        let _ = self.current();
    }

    pub fn encryptor(&self) -> Encryptor<'_> {
        Encryptor { keys: self, key: None }
    }

    /// Returns `None` if no key fits, which is also the case if the text was changed.
    pub fn decrypt(&self, text: &str) -> Result<Option<Original>> {
        let bytes = BASE64_STANDARD.decode(text).unwrap_or_default();
        let Some((nonce, ciphertext)) = bytes.split_first_chunk::<NONCE_LEN>() else {
            return Ok(None);
        };
        let open = |key: &LessSafeKey| {
            let mut bytes = ciphertext.to_vec();
            let nonce = Nonce::assume_unique_for_key(*nonce);
            Original::decode(key.open_in_place(nonce, Aad::empty(), &mut bytes).ok()?)
        };
        if let Some(original) = self.configured.iter().find_map(|key| open(key)) {
            return Ok(Some(original));
        }
        for path in (0..).map(|number| self.path(number)) {
            let text = read_file(&path)?;
            if text.is_none() && path != self.path(0) {
                break;
            }
            if let Some(original) = text.and_then(|text| open(&derive(&text))) {
                return Ok(Some(original));
            }
        }
        Ok(None)
    }

    /// Returns the path of the key's file for the number 0, and else that of an earlier key.
    fn path(&self, number: u32) -> PathBuf {
        match number {
            0 => self.data_dir.join(KEY_FILE),
            _ => self.data_dir.join(format!("{KEY_FILE}.{number}")),
        }
    }

    /// Returns the first configured key, or else the data folder's key, which is durable by then.
    /// The file is read each time, so that nothing is encrypted with a key that is gone.
    fn current(&self) -> Result<Arc<LessSafeKey>> {
        if let Some(key) = self.configured.first() {
            return Ok(key.clone());
        }
        let mut in_use = self.in_use.lock();
        let path = self.path(0);
        let found = read_file(&path)?;
        if let Some(stored) = &*in_use
            && found.as_ref() == Some(&stored.secret)
        {
            return Ok(stored.key.clone());
        }
        let known = in_use.as_ref().map(|stored| stored.secret.as_str());
        self.repair(found.as_deref(), known)
            .with_context(|| format!("cannot make the key {path:?}"))?;
        // The file is read again, because another process may have made it first.
        let secret = read_file(&path)?.with_context(|| format!("{path:?} has disappeared"))?;
        let key = Arc::new(derive(&secret));
        *in_use = Some(StoredKey { secret, key: key.clone() });
        Ok(key)
    }

    /// Leaves a usable key in the key's file, and loses neither the text that was `found` there
    /// nor the secret that is `known` from before.
    fn repair(&self, found: Option<&str>, known: Option<&str>) -> Result<()> {
        let path = self.path(0);
        let mut spare = self.path(1);
        for number in 2.. {
            if !spare.exists() {
                break;
            }
            spare = self.path(number);
        }
        let is_usable = found.is_some_and(|text| text.len() >= Self::SECRET_BYTES_MIN);
        if found.is_some() && !is_usable {
            tracing::warn!("{path:?} is too short to be a key, and is moved to {spare:?}");
            std::fs::rename(&path, &spare)?;
        }
        match known {
            Some(secret) if is_usable => {
                tracing::warn!("{path:?} has changed; the earlier key is kept in {spare:?}");
                self.create(&spare, secret)?;
            }
            Some(secret) => {
                tracing::warn!("{path:?} has lost its key, which is written again");
                self.create(&path, secret)?;
            }
            None if is_usable => {}
            None => {
                let mut secret = [0; 32];
                getrandom::fill(&mut secret)?;
                self.create(&path, &BASE64_STANDARD.encode(secret))?;
            }
        }
        // The folder is synced even if the file was there, because the run that has made the file
        // may not have got this far.
        Ok(std::fs::File::open(&self.data_dir)?.sync_all()?)
    }

    /// Makes a key's file, which only this user may read, and which appears whole or not at all.
    fn create(&self, path: &Path, secret: &str) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.data_dir)?;
        writeln!(file, "{secret}")?;
        file.as_file().sync_all()?;
        // If another source has made a key meanwhile, all use that key.
        if let Err(failure) = file.persist_noclobber(path)
            && failure.error.kind() != ErrorKind::AlreadyExists
        {
            return Err(failure.error.into());
        }
        Ok(())
    }
}

/// Returns the text of a key's file, or `None` if there is no such file.
fn read_file(path: &Path) -> Result<Option<String>> {
    let bytes =
        absent_is_none(std::fs::read(path)).with_context(|| format!("cannot read {path:?}"))?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()))
}

/// Turns a secret of any length into a key. Records depend on this, so it must not change.
fn derive(secret: &str) -> LessSafeKey {
    let secret = hmac::Key::new(hmac::HMAC_SHA256, secret.trim().as_bytes());
    let key = hmac::sign(&secret, b"spoolway rejected event");
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, key.as_ref()).expect("it has 256 bits"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn original() -> Original {
        Original { body: b"pin=1234".to_vec(), ..Original::default() }
    }

    #[test]
    fn only_the_private_key_file_opens_an_unchanged_original() {
        let folder = tempfile::tempdir().unwrap();
        let keys = || RejectedKeys::new(&[], folder.path());
        let first = keys().encryptor().encrypt(&original()).unwrap();
        let second = keys().encryptor().encrypt(&original()).unwrap();
        assert_ne!(first, second);
        for text in [&first, &second] {
            assert_eq!(keys().decrypt(text).unwrap().unwrap().body, original().body);
        }
        let path = folder.path().join(KEY_FILE);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);

        let mut changed = BASE64_STANDARD.decode(&first).unwrap();
        changed[NONCE_LEN] ^= 1;
        for text in [&BASE64_STANDARD.encode(changed), &first[..20], "", "not Base64"] {
            assert!(keys().decrypt(text).unwrap().is_none(), "{text}");
        }
        std::fs::remove_file(&path).unwrap();
        assert!(keys().decrypt(&first).unwrap().is_none());
    }

    #[test]
    fn a_damaged_key_file_is_set_aside_for_a_new_key() {
        let folder = tempfile::tempdir().unwrap();
        let keys = || RejectedKeys::new(&[], folder.path());
        std::fs::write(keys().path(0), b"short\xff").unwrap();
        let text = keys().encryptor().encrypt(&original()).unwrap();
        assert!(keys().decrypt(&text).unwrap().is_some());
        assert_eq!(std::fs::read(keys().path(1)).unwrap(), b"short\xff");
    }

    #[test]
    fn a_key_that_is_in_use_outlives_whatever_happens_to_its_file() {
        for content in [None, Some(""), Some("another key that is long enough")] {
            let folder = tempfile::tempdir().unwrap();
            let keys = RejectedKeys::new(&[], folder.path());
            let first = keys.encryptor().encrypt(&original()).unwrap();
            match content {
                Some(content) => std::fs::write(keys.path(0), content).unwrap(),
                None => std::fs::remove_file(keys.path(0)).unwrap(),
            }
            let second = keys.encryptor().encrypt(&original()).unwrap();
            let restarted = RejectedKeys::new(&[], folder.path());
            for text in [first, second] {
                assert!(restarted.decrypt(&text).unwrap().is_some(), "{content:?}");
            }
        }
    }
}
