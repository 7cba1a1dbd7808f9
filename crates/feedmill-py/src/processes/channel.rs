//! The link between a loader and one worker process, which take turns.
//!
//! A message lies in a file in memory that both have open, and only its length goes through their
//! socket. So a message of any size is one write, and the socket tells when the other side has died.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;

use feedmill::{Value, decode_value, write_value};

/// Smaller pieces of a message are gathered before they are written.
const GATHERED_BYTES: usize = 64 << 10;

pub struct Channel {
    socket: UnixStream,
    memory: File,
    /// The last message that came.
    received: Vec<u8>,
}

impl Channel {
    /// # Safety
    /// Both descriptors are open, and nothing else will use or close them.
    pub unsafe fn from_descriptors(socket: RawFd, memory: RawFd) -> Channel {
        // SAFETY: the caller hands both over.
        let (socket, memory) =
            unsafe { (UnixStream::from_raw_fd(socket), File::from_raw_fd(memory)) };
        Channel { socket, memory, received: Vec::new() }
    }

    pub fn send(&mut self, message: &Value) -> io::Result<()> {
        self.memory.rewind()?;
        let mut writer = BufWriter::with_capacity(GATHERED_BYTES, &self.memory);
        write_value(message, &mut writer)?;
        let length = writer.stream_position()?;
        self.socket.write_all(&length.to_le_bytes())
    }

    /// Waits for the next message.
    pub fn receive(&mut self) -> io::Result<Value> {
        let mut length = [0; 8];
        self.socket.read_exact(&mut length)?;
        self.received.resize(u64::from_le_bytes(length) as usize, 0);
        self.memory.read_exact_at(&mut self.received, 0)?;
        self.last_message()
    }

    /// The last message that came, once more.
    pub fn last_message(&self) -> io::Result<Value> {
        decode_value(&self.received).ok_or_else(|| io::ErrorKind::InvalidData.into())
    }
}
