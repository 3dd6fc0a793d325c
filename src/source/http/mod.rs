//! `http`: a request is one batch, and gets 200 once all of it is durable.

mod body;
mod options;
mod request;

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;

use super::sample::{Sample, SampleLine};
use super::socket::Protocol;
use super::{Outlet, Sender, SourceOptions};
use crate::part::{Context, Runner};
use crate::protocol::net::{Connection, Listen};
pub use options::Http;
use request::Endpoint;

const HEAD_BYTES_MAX: usize = 64 << 10;

impl SourceOptions for Http {
    fn describe(&self) -> String {
        format!("HTTP over {}", Protocol::Tcp.describe(&self.listen.0))
    }

    fn read_sample(&self, text: &[u8], _: &Path) -> anyhow::Result<Sample> {
        let batch = body::events(text, "", self.format)
            .map_err(|(status, cause)| anyhow::anyhow!("the source answers {status}: {cause}"))?;
        Ok((1..).zip(batch.iter().map(|event| SampleLine::event(event, &batch.common))).collect())
    }

    fn open(&self, context: Context, outlet: Arc<Outlet>) -> anyhow::Result<Runner> {
        let &Self { max_connections, idle_timeout, .. } = self;
        let (addresses, tls) = (&self.listen.0, self.tls.as_ref());
        let listener = Listen { addresses, tls, max_connections, idle_timeout }.bind(&context)?;
        let sender = Sender::new(outlet, &context);
        let endpoint =
            Arc::new(Endpoint::new(self, sender.clone(), listener.client_errors.clone()));
        let serve = listener.serve(move |Connection { stream, peer, .. }| {
            let endpoint = endpoint.clone();
            let service = hyper::service::service_fn(move |request| {
                let endpoint = endpoint.clone();
                async move { Ok::<_, Infallible>(endpoint.answer(request, peer).await) }
            });
            let connection = http1::Builder::new()
                .half_close(true)
                .max_buf_size(HEAD_BYTES_MAX)
                .serve_connection(TokioIo::new(stream), service);
            async move {
                match connection.await {
                    Err(error) if error.is_parse() => Err(std::io::Error::other(error)),
                    _ => Ok(()),
                }
            }
        });
        Ok(sender.runner(&context, futures::FutureExt::map(serve, Ok)))
    }
}
