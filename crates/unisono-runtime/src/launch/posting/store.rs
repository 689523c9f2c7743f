//! One key of the `TCPStore` that torchrun's agent serves.
//!
//! A request is a byte for its kind, then its arguments. A text is a 64-bit length, then its bytes.
//! The four requests used here are the same from PyTorch 2.4 to 2.13.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use unisono_types::{Error, Result};

use super::Noticeboard;

#[derive(Clone, Copy)]
enum Request {
    Validate = 0,
    Set = 1,
    CompareSet = 2,
    DeleteKey = 8,
}

const VALIDATION: u32 = 0x3c85_f7ce;
/// A value that the key never has.
const ABSENT: &str = "absent";
const LARGEST_REPLY: u64 = 4096;
/// How long one address may hold up the others, and how long a reply gets after the deadline.
const PATIENCE: Duration = Duration::from_secs(3);

pub(in crate::launch) struct TorchStore {
    address: String,
    key: String,
    deadline: Instant,
    connection: Option<TcpStream>,
}

impl TorchStore {
    pub(in crate::launch) fn new(address: String, key: String, timeout: Duration) -> Self {
        Self { address, key, deadline: Instant::now() + timeout, connection: None }
    }

    /// The store is up before any rank starts, so only silence is worth another try.
    fn connect(&self) -> io::Result<TcpStream> {
        let addresses: Vec<_> = self.address.to_socket_addrs()?.collect();
        loop {
            let mut failure = io::Error::from(ErrorKind::AddrNotAvailable);
            for address in &addresses {
                match TcpStream::connect_timeout(address, PATIENCE) {
                    Ok(stream) => return Ok(stream),
                    Err(cause) if failure.kind() != ErrorKind::TimedOut => failure = cause,
                    Err(_) => {}
                }
            }
            if failure.kind() != ErrorKind::TimedOut || Instant::now() >= self.deadline {
                return Err(failure);
            }
        }
    }

    /// Sends a request about the key, and returns the connection on which to read the reply.
    fn send(&mut self, request: Request, arguments: &[&str]) -> io::Result<&mut TcpStream> {
        let mut bytes = Vec::new();
        let stream = match self.connection.take() {
            Some(stream) => stream,
            None => {
                bytes.push(Request::Validate as u8);
                bytes.extend(VALIDATION.to_ne_bytes());
                self.connect()?
            }
        };
        bytes.push(request as u8);
        for text in [self.key.as_str()].iter().chain(arguments) {
            bytes.extend((text.len() as u64).to_ne_bytes());
            bytes.extend(text.as_bytes());
        }
        let left = self.deadline.saturating_duration_since(Instant::now()).max(PATIENCE);
        let stream = self.connection.insert(stream);
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(left))?;
        stream.set_write_timeout(Some(left))?;
        stream.write_all(&bytes)?;
        Ok(stream)
    }

    /// A plain get must not be sent for an absent key, and rank 0 may delete this one at any time.
    /// A comparison that fails changes nothing, and returns the value or else what was expected.
    fn get(&mut self) -> io::Result<Option<String>> {
        let stream = self.send(Request::CompareSet, &[ABSENT, ABSENT])?;
        let length = read_number(stream)?;
        if length > LARGEST_REPLY {
            return Err(io::Error::other("its reply is not a TCPStore's"));
        }
        let mut value = vec![0; length as usize];
        stream.read_exact(&mut value)?;
        let value = String::from_utf8_lossy(&value).into_owned();
        Ok(Some(value).filter(|value| !value.is_empty() && value != ABSENT))
    }

    fn explain(&mut self, cause: io::Error) -> Error {
        self.connection = None;
        let (kind, cause) = match cause.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                (unisono_types::ErrorKind::Timeout, "it did not answer in time".into())
            }
            ErrorKind::UnexpectedEof => (unisono_types::ErrorKind::System, "it hung up".into()),
            _ => (unisono_types::ErrorKind::System, cause.to_string()),
        };
        Error::new(kind, format!("cannot use {self} (MASTER_ADDR and MASTER_PORT): {cause}"))
    }
}

fn read_number(stream: &mut TcpStream) -> io::Result<u64> {
    let mut bytes = [0; 8];
    stream.read_exact(&mut bytes).map(|()| u64::from_ne_bytes(bytes))
}

impl Noticeboard for TorchStore {
    fn post(&mut self, notice: &str) -> Result<()> {
        self.send(Request::Set, &[notice]).map(drop).map_err(|cause| self.explain(cause))?;
        // Setting has no reply, so only this shows that a store is listening.
        self.read().map(drop)
    }

    fn read(&mut self) -> Result<Option<String>> {
        self.get().map_err(|cause| self.explain(cause))
    }

    fn clear(&mut self) -> Result<()> {
        let deleted = self.send(Request::DeleteKey, &[]).and_then(read_number);
        deleted.map(drop).map_err(|cause| self.explain(cause))
    }
}

impl fmt::Display for TorchStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "torchrun's store at {}", self.address)
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_server_that_is_no_store_is_an_error_that_names_it() {
        for (reply, cause) in [
            (Some("HTTP/1.1 400 Bad Request"), "is not a TCPStore's"),
            (Some("bye"), "hung up"),
            (None, "did not answer in time"),
        ] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap().to_string();
            let server = std::thread::spawn(move || {
                let (mut stream, _) = listener.accept().unwrap();
                if let Some(reply) = reply {
                    stream.write_all(reply.as_bytes()).unwrap();
                    stream.shutdown(std::net::Shutdown::Write).unwrap();
                }
                let _ = stream.read_to_end(&mut Vec::new());
            });
            let mut store = TorchStore::new(address.clone(), "key".into(), Duration::ZERO);
            let message = store.post("id").unwrap_err().to_string();
            assert!(message.contains(&address) && message.contains(cause), "{message}");
            server.join().unwrap();
        }
    }
}
