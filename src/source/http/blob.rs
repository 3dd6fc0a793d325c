//! A whole body as one event, with the headers that Flume's `BlobHandler` gives it.

use url::form_urlencoded;

use super::refused::{Refused, bad_request};
use crate::event::{Batch, BatchBuilder, Event, HeaderBuf};
use crate::protocol::avro::HEADERS_MAX;

const FORM: &str = "application/x-www-form-urlencoded";

pub fn event(body: &[u8], content_type: &str, query: &str) -> Result<Batch, Refused> {
    let is_form =
        content_type.split(';').next().is_some_and(|it| it.trim().eq_ignore_ascii_case(FORM));
    let fields = form_urlencoded::parse(if is_form { body } else { &[] });
    let mut own = HeaderBuf::default();
    for (index, (name, value)) in form_urlencoded::parse(query.as_bytes()).chain(fields).enumerate()
    {
        if index == HEADERS_MAX {
            return Err(bad_request(format!(
                "it has over {HEADERS_MAX} parameters; if the body is no form, set `Content-Type`"
            )));
        }
        own.set_if_absent(&name, value.as_bytes());
    }
    if !content_type.is_empty() {
        own.set_if_absent("Content-Type", content_type.as_bytes());
    }
    let mut batch = BatchBuilder::default();
    batch.push(Event { body, own: own.view(), ..Event::default() });
    Ok(batch.finish(HeaderBuf::default()))
}
