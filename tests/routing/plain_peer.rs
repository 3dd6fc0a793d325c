//! A relay that makes a collector look like a plain Avro peer, such as Flume, by editing its
//! handshake.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// The keys in a handshake that Flume does not send.
const OWN_KEYS: [&[u8]; 2] = [b"spoolway.hop", b"spoolway.max_request"];

#[derive(Clone)]
pub struct Relay(Arc<Mutex<Shared>>);

struct Shared {
    hides_hop: bool,
    clients: Vec<TcpStream>,
}

impl Relay {
    pub fn start(port: u16, collector: u16) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let relay = Self(Arc::new(Mutex::new(Shared { hides_hop: true, clients: Vec::new() })));
        let state = relay.0.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", collector)) else { continue };
                let copy = |stream: &TcpStream| stream.try_clone().unwrap();
                let Shared { hides_hop, clients } = &mut *state.lock().unwrap();
                clients.push(copy(&client));
                for (from, to, edits) in [(&client, &server, false), (&server, &client, *hides_hop)]
                {
                    let from = copy(from);
                    let to = copy(to);
                    // Without this, each request that is copied in pieces waits 40 ms for an ACK.
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || {
                        let _ = pass_on(&from, &to, edits);
                        to.shutdown(Shutdown::Both)
                    });
                }
            }
        });
        relay
    }

    /// Drops every connection, as replacing the peer would.
    pub fn restart(&self, hides_hop: bool) {
        let mut state = self.0.lock().unwrap();
        state.clients.drain(..).for_each(|client| _ = client.shutdown(Shutdown::Both));
        state.hides_hop = hides_hop;
    }
}

fn pass_on(mut from: &TcpStream, mut to: &TcpStream, hides_hop: bool) -> io::Result<u64> {
    if hides_hop {
        let mut head = [0; 12];
        from.read_exact(&mut head)?;
        let mut greeting = vec![0; u32::from_be_bytes(head[8..].try_into().unwrap()) as usize];
        from.read_exact(&mut greeting)?;
        for key in OWN_KEYS {
            let at = greeting.windows(key.len()).position(|word| word == key).unwrap();
            greeting[at] = b'_';
        }
        to.write_all(&[&head[..], &greeting].concat())?;
    }
    io::copy(&mut from, &mut to)
}
