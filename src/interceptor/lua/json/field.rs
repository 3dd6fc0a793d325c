//! `json.get` and `json.set`, which touch one field of a text and build no table for the others.

use foldhash::HashMap;
use mlua::Error;

use crate::fields::document::{DocumentMut, FieldPath, Index};
use crate::fields::{refuse_blank, utf8};
use crate::interceptor::lua::stack::as_error;

/// The longest path. The time to compile a path grows faster than its length.
const PATH_BYTES_MAX: usize = 200;
/// The compiled paths are forgotten when there are this many, as when a script makes them of data.
const PATHS_MAX: usize = 256;

/// The paths that a script has used.
#[derive(Default)]
pub struct Paths(HashMap<Vec<u8>, FieldPath>);

/// The text that the script has last read or made, with its index. A script that calls several
/// functions on one line, each on the result of the last, has the line scanned only once.
#[derive(Default)]
pub struct LastText {
    pub text: Vec<u8>,
    pub index: Index,
}

impl Paths {
    pub fn compile(&mut self, text: &[u8]) -> mlua::Result<&FieldPath> {
        if !self.0.contains_key(text) {
            if text.len() > PATH_BYTES_MAX {
                return Err(Error::runtime(format!("a path may have {PATH_BYTES_MAX} bytes")));
            } else if self.0.len() >= PATHS_MAX {
                self.0.clear();
            }
            let path = utf8(text).map_err(as_error)?.parse().map_err(Error::runtime)?;
            self.0.insert(text.to_vec(), path);
        }
        Ok(&self.0[text])
    }
}

impl LastText {
    /// Turns to a text, which must be JSON.
    pub fn read(&mut self, text: &[u8]) -> mlua::Result<()> {
        refuse_blank(text).map_err(as_error)?;
        if self.text != text {
            text.clone_into(&mut self.text);
            self.index.forget();
        }
        self.index.read(&self.text).map_err(as_error)
    }

    /// Sets the field at `path` to a text of JSON, or removes it. Either way no earlier value of a
    /// repeated key stays in the text.
    pub fn set(&mut self, path: &FieldPath, json: Option<&[u8]>) -> mlua::Result<()> {
        let mut document = DocumentMut::new(&mut self.text, &mut self.index);
        if let Some(json) = json {
            return document.overwrite(path, json).map(drop).map_err(as_error);
        }
        let mut nodes = Vec::new();
        document.read().find_all(path, &mut |node| nodes.push(node));
        document.remove(&mut nodes);
        Ok(())
    }
}
