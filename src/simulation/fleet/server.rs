//! The listener of a machine: what the real one's tasks do, a step at a time.

use std::io;
use std::sync::Arc;

use super::network::{Network, Pipe, Shared};
use crate::protocol::hop::{Reply, Request};
use crate::simulation::machine::{Machine, chance};
use crate::source::avro::{KnownSenders, Progress, Session};

pub struct Server {
    pub known_senders: Arc<KnownSenders>,
    index: usize,
    machine: Arc<Machine>,
    network: Shared<Network>,
    connections: Vec<Connection>,
}

struct Connection {
    pipe: Shared<Pipe>,
    session: Option<Session>,
    is_writing: bool,
    is_closing: bool,
}

impl Server {
    pub fn new(
        known_senders: Arc<KnownSenders>,
        index: usize,
        machine: Arc<Machine>,
        network: Shared<Network>,
    ) -> Self {
        Self { known_senders, index, machine, network, connections: Vec::new() }
    }

    /// `is_calm` keeps it from ending connections for no reason.
    pub fn step(&mut self, is_calm: bool) -> io::Result<()> {
        let accepted = self.network.lock().accept(self.index);
        self.connections.extend(accepted.map(|pipe| Connection {
            pipe,
            session: None,
            is_writing: false,
            is_closing: false,
        }));
        fastrand::shuffle(&mut self.connections);
        for mut connection in std::mem::take(&mut self.connections) {
            let mut is_open = true;
            while is_open && chance(0.7) {
                is_open = self.serve(&mut connection, is_calm)?;
            }
            self.connections.extend(is_open.then_some(connection));
        }
        Ok(())
    }

    /// False when the connection is over.
    fn serve(&self, connection: &mut Connection, is_calm: bool) -> io::Result<bool> {
        let Connection { pipe, session, is_writing, is_closing } = connection;
        let mut pipe = pipe.lock();
        let is_carried = self.network.lock().carries(&pipe);
        let is_ended = pipe.has_client_closed && (pipe.requests.is_empty() || pipe.is_cut);
        // Keepalive finds a cut connection in the end.
        if is_ended && chance(if is_carried { 0.5 } else { 0.01 }) {
            return Ok(false);
        }
        let mut next = || {
            let payload = if is_carried { pipe.requests.pop_front() } else { None };
            payload.map(|payload| Request::decode(&payload).unwrap())
        };
        let Some(session) = session else {
            let Some(Request::Hello(hello)) = next() else { return Ok(true) };
            match Session::open(self.known_senders.clone(), &hello, &[], "") {
                Ok(opened) => (*session, *is_writing) = (Some(opened), true),
                Err(refusal) => {
                    let reply = Reply::Closing { cause: refusal.to_string(), standing: None };
                    pipe.replies.push_back(reply.encode()?);
                }
            }
            return Ok(session.is_some());
        };
        if *is_closing {
        } else if *is_writing {
            match session.write()? {
                Progress::Written => *is_writing = false,
                Progress::Blocked if chance(0.9) => {}
                Progress::Blocked | Progress::Replaced => *is_closing = true,
            }
            if *is_closing {
                session.close("it has no room, or a later connection".to_owned());
            }
        } else if !is_calm && chance(0.003) {
            *is_closing = true;
            session.close("it is stopping".to_owned());
        } else if let Some(request) = next() {
            session.take(request, usize::MAX).expect("a real sender keeps to the protocol");
            *is_writing = true;
        }
        while let Some(reply) = session.next_reply() {
            self.machine.call()?;
            pipe.replies.push_back(reply.encode()?);
        }
        Ok(!*is_closing || session.unanswered() > 0)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.pipe.lock().has_server_closed = true;
    }
}
