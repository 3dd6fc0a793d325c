//! Examines the files that have no tail, and remembers what each was found to hold.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use crate::source::taildir::content::index::SignatureFilter;
use crate::source::taildir::content::signature::Signature;
use crate::source::taildir::content::{Content, Kind};
use crate::source::taildir::files::listing::{FileId, Listed};
use crate::source::taildir::files::names::{
    extends_name_of, folder_of, has_stem_of, is_sibling_of,
};
use crate::source::taildir::record::Record;
use crate::source::taildir::setup::Setup;
use crate::source::taildir::watermark::ScanTime;
use crate::telemetry::Metric;

/// A file that has been unchanged this long is no longer being copied or compressed.
pub const SETTLES_IN: Duration = Duration::from_secs(5);
/// This many bytes of a file that is not selected tell whether a lost tail could be in it.
const FIRST_LOOK_BYTES: u64 = 64;

pub type UntrackedFiles = BTreeMap<FileId, Untracked>;

pub struct Untracked {
    pub listed: Listed,
    /// Whether the file is selected only through a link that now leads to a later generation.
    pub is_generation_of_link: bool,
    unchanged_since: Duration,
    pub finding: Finding,
    /// The number of the scan that made `finding`.
    pub signed_in: u64,
    /// The key of the tail whose content starts with all that this file now holds.
    pub repeats: Option<u64>,
    /// That tail's length when the file first repeated it. A copy grows to this length and stops.
    pub original_len: Option<u64>,
    /// The time since which the file has been longer than `original_len`.
    pub outgrown_since: Option<Duration>,
    /// The number of lines that the file shares with a log that has just gone, although the file
    /// is not taken for its successor.
    pub possible_repeats: u64,
    /// The last scan at which the file is known to have had no lines.
    pub watermark: ScanTime,
    has_been_reported: bool,
}

/// What an untracked file has been found to hold.
pub enum Finding {
    Unexamined,
    /// The file held only zeros at this time. They may be filled without a change of size or time.
    Zeros(Duration),
    /// The file is an archive that is still being written.
    Unfinished,
    /// The file has nothing that can be read.
    Nothing,
    Signed {
        signature: Signature,
        is_compressed: bool,
        /// Whether the file ends in zeros, which may be filled without a change of size or time.
        is_padded: bool,
    },
}

impl Untracked {
    pub fn new(listed: Listed, now: Duration, watermark: ScanTime) -> Self {
        Self {
            listed,
            is_generation_of_link: false,
            unchanged_since: now,
            finding: Finding::Unexamined,
            signed_in: 0,
            repeats: None,
            original_len: None,
            outgrown_since: None,
            possible_repeats: 0,
            watermark,
            has_been_reported: false,
        }
    }

    pub fn update(&mut self, listed: Listed, now: Duration) {
        if listed.stat != self.listed.stat {
            self.unchanged_since = now;
            self.finding = Finding::Unexamined;
            self.repeats = None;
        }
        self.listed = listed;
    }

    pub fn path(&self) -> &Path {
        &self.listed.path
    }

    pub fn is_selected(&self) -> bool {
        self.listed.selected_as.is_some()
    }

    /// Returns the selected path that leads to this very file.
    pub fn selected_path(&self) -> Option<&Path> {
        if self.is_generation_of_link { None } else { self.listed.selected_as.as_deref() }
    }

    pub fn is_at(&self, selected_path: &Path) -> bool {
        self.selected_path() == Some(selected_path)
    }

    pub fn signature(&self) -> Option<&Signature> {
        match &self.finding {
            Finding::Signed { signature, .. } => Some(signature),
            _ => None,
        }
    }

    /// Returns true if the file may have lines to send, so that its watermark counts.
    pub fn may_hold_lines(&self) -> bool {
        self.is_selected() && !matches!(self.finding, Finding::Zeros(_) | Finding::Nothing)
    }

    /// Returns true if rotation could have put a copy of this log where the file is. A file
    /// anywhere else is another log, unless its content is conclusive.
    pub fn may_be_copy_of(&self, record: &Record) -> bool {
        let path = self.path();
        if extends_name_of(path, &record.origin) || extends_name_of(path, &record.path) {
            return true;
        }
        let is_sibling = is_sibling_of(path, &record.origin);
        if folder_of(path) == folder_of(&record.path) {
            let is_truncated = record.loss.is_some_and(|loss| loss.is_truncated);
            let is_other_form = self.is_compressed() != record.archive_size.is_some();
            return is_truncated || is_other_form || !is_sibling;
        }
        let is_renamed = path.file_name() != record.origin.file_name();
        is_renamed && has_stem_of(path, &record.origin) && !is_sibling
    }

    /// Returns true if the file is named like the log of another run of the same program, and
    /// nothing but its content suggests a copy. Such logs can share a banner of any length.
    pub fn looks_like_another_job(&self, record: &Record) -> bool {
        let path = self.path();
        let is_namesake = path.file_name() == record.origin.file_name();
        (is_namesake || is_sibling_of(path, &record.origin))
            && !self.is_at(&record.origin)
            && !self.may_be_copy_of(record)
            && !self.is_compressed()
            && !self.has_copied_time()
            && !record.loss.is_some_and(|loss| loss.is_truncated)
    }

    /// Returns true if the file was last written before it was made, which shows that it is a copy
    /// with its original's time, as `rsync -a` makes.
    pub fn has_copied_time(&self) -> bool {
        let stat = &self.listed.stat;
        stat.born_ns.is_some_and(|born_ns| born_ns > stat.modified_ns)
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.finding, Finding::Signed { is_compressed: true, .. })
    }

    /// Returns how long the file has been unchanged. A copy can be given its original's
    /// modification time, so that time counts only if it is not before the file's birth.
    pub fn quiet_for(&self, setup: &Setup) -> Duration {
        let stat = &self.listed.stat;
        if stat.born_ns.is_some_and(|born_ns| born_ns <= stat.modified_ns) {
            setup.quiet_for(stat.modified_ns, self.unchanged_since)
        } else {
            setup.now().saturating_sub(self.unchanged_since)
        }
    }

    /// Estimates when the content was put in the file. The birth time counts only for an archive,
    /// since a plain file may have held other content earlier.
    pub fn made_ns(&self) -> i64 {
        let stat = &self.listed.stat;
        match stat.born_ns {
            Some(born_ns) if self.is_compressed() => born_ns.min(stat.modified_ns),
            _ => stat.modified_ns,
        }
    }

    /// Returns true if the file was made, or its content last written, before this time. An archive
    /// has the time of the file that it was made from, though bzip2 rounds that down to a second.
    pub fn is_from_before(&self, time_ns: i64) -> bool {
        const SECOND_NS: i64 = 1_000_000_000;
        let stat = &self.listed.stat;
        let rounding_ns = if stat.modified_ns % SECOND_NS == 0 { SECOND_NS } else { 0 };
        stat.born_ns.is_some_and(|born_ns| born_ns < time_ns)
            || stat.modified_ns.saturating_add(rounding_ns) < time_ns
    }

    pub fn is_being_written(&self, content: &Content, setup: &Setup) -> bool {
        content.file.has_writer().unwrap_or_else(|| self.quiet_for(setup) < SETTLES_IN)
    }

    /// Finds out what the file holds, unless that is known. A file that is not selected is signed
    /// only if it starts like a `sought` tail. Returns false if the file has moved or shrunk since
    /// the listing.
    pub fn examine(
        &mut self,
        id: FileId,
        sought: &SignatureFilter,
        setup: &Setup,
    ) -> io::Result<bool> {
        if matches!(self.finding, Finding::Signed { is_padded: false, .. } | Finding::Nothing) {
            return Ok(true);
        }
        let _busy = setup.outlet.stats.busy();
        let Some(content) = id.open(&*setup.disk, self.path())? else { return Ok(false) };
        if let Some(len) = self.signature().map(|signature| signature.len) {
            if content.reader().bytes(len, 1)? == [0] {
                return Ok(true);
            }
            self.unchanged_since = setup.now();
            self.repeats = None;
        }
        let earlier = std::mem::replace(&mut self.finding, Finding::Unexamined);
        self.signed_in = setup.scan.get().number;
        self.finding = match content.kind {
            Kind::Unsupported(format) => {
                self.report(setup, &format!("is compressed with {format}, which it cannot unpack"));
                Finding::Nothing
            }
            Kind::Undecided => Finding::Nothing,
            Kind::Compressed(_) if self.is_being_written(&content, setup) => Finding::Unfinished,
            _ if !self.is_selected() && !may_be_sought(&content, sought)? => Finding::Unexamined,
            _ if content.is_tar()? => {
                self.report(setup, "is a tar archive");
                Finding::Nothing
            }
            Kind::Compressed(_) => self.sign_archive(&content, setup)?,
            Kind::Plain => match self.sign_plain(&content, earlier, setup)? {
                Finding::Unexamined => return Ok(false),
                finding => finding,
            },
        };
        Ok(true)
    }

    fn sign_archive(&mut self, content: &Content, setup: &Setup) -> io::Result<Finding> {
        let mut reader = content.reader();
        let signature = Signature::of_archive(&mut reader)?.filter(|signature| signature.len > 0);
        Ok(match (signature, reader.damage) {
            // An archive that ends early may have a writer that opens it anew for each write.
            (_, Some(_)) if self.quiet_for(setup) < SETTLES_IN => Finding::Unfinished,
            (Some(signature), _) => {
                Finding::Signed { signature, is_compressed: true, is_padded: false }
            }
            (None, Some(cause)) => {
                if self.report(setup, &format!("cannot be unpacked: {cause}")) {
                    setup.outlet.stats.add(Metric::SourceFilesFailed, 1);
                    setup.outlet.stats.add(Metric::SourceFilesBroken, 1);
                }
                Finding::Nothing
            }
            (None, None) => Finding::Nothing,
        })
    }

    fn sign_plain(
        &self,
        content: &Content,
        earlier: Finding,
        setup: &Setup,
    ) -> io::Result<Finding> {
        let mut reader = content.reader();
        let mut len = self.listed.stat.size;
        let is_padded = reader.is_padded(len)?;
        if is_padded {
            // Searching all of the zeros at every scan would be costly, and data comes at the
            // start.
            if let Finding::Zeros(searched_at) = earlier
                && setup.now() < searched_at + SETTLES_IN
                && reader.next_zeros(0, len)? == 0
            {
                return Ok(earlier);
            }
            len = reader.last_data_end(0, len)?;
        }
        Ok(match Signature::take(&mut reader, len)? {
            _ if len == 0 => Finding::Zeros(setup.now()),
            Some(signature) => Finding::Signed { signature, is_compressed: false, is_padded },
            None => Finding::Unexamined,
        })
    }

    /// Warns once that a selected file is passed over. Returns true if this call has warned.
    fn report(&mut self, setup: &Setup, why: &str) -> bool {
        let is_due = self.is_selected() && !self.has_been_reported;
        if is_due {
            self.has_been_reported = true;
            tracing::warn!("{}: passing over {:?}, which {why}", setup.outlet.stats, self.path());
        }
        is_due
    }
}

fn may_be_sought(content: &Content, sought: &SignatureFilter) -> io::Result<bool> {
    let mut reader = content.reader();
    let len = reader.bytes(0, FIRST_LOOK_BYTES)?.len() as u64;
    Ok(Signature::take(&mut reader, len)?.is_some_and(|head| sought.may_overlap(&head)))
}

/// Returns the signed files, longest first, so that a file comes before any that is only its start.
/// Of two files with the same content, the likely original comes first.
pub fn longest_first(files: &UntrackedFiles) -> Vec<FileId> {
    let signed = files.iter().filter_map(|(id, file)| {
        let len = std::cmp::Reverse(file.signature()?.len);
        let stat = &file.listed.stat;
        let name_len = file.path().as_os_str().len();
        Some((len, file.is_compressed(), stat.modified_ns, stat.born_ns, name_len, *id))
    });
    let mut ranked: Vec<_> = signed.collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., id)| id).collect()
}
