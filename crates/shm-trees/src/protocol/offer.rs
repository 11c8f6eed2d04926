//! Moving a long message with one copy, which the kernel makes from the sender's own memory.
//!
//! Two copies through shared memory are faster while the buffers fit the caches, as both ranks work at
//! once. Past that, memory is the limit, and the second copy only takes a share of it. The kernel may refuse,
//! as it does under Yama or between containers, and then the message goes the usual way.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::SeqCst;

use super::layout::Memory;
use super::sync::{fence, read_process};
use super::{Broken, Endpoint};

/// A random number in a rank's own memory. Whoever reads it there has reached the right process, which an
/// id alone does not prove: it may be another namespace's, or have been used again.
#[derive(Debug)]
pub(super) struct Token(Box<u64>);

impl Token {
    pub(super) fn new() -> Self {
        Self(Box::new(RandomState::new().hash_one(0)))
    }
}

/// Where a message lies: a process, an address, and the address and value of that process's token.
pub(crate) type Offer = [u64; 4];

impl<M: Memory> Endpoint<M> {
    /// `data` must stay as it is until the receiver has answered, or the group is broken.
    pub(crate) fn offer(&self, data: &[u8]) -> Offer {
        let token: &u64 = &self.token.0;
        let addresses = [data.as_ptr().expose_provenance(), std::ptr::from_ref(token).expose_provenance()];
        [std::process::id().into(), addresses[0] as u64, addresses[1] as u64, *token]
    }

    /// Copies an offered message, and tells whether that could be done.
    pub(crate) fn fetch(&self, offer: &[u8], room: &mut [u8]) -> Result<bool, Broken> {
        let [process, address, token_address, token]: Offer = bytemuck::pod_read_unaligned(offer);
        let has_token = || {
            let mut found = [0; 8];
            read_process(process as u32, token_address as usize, &mut found) && found == token.to_ne_bytes()
        };
        let is_copied = has_token() && read_process(process as u32, address as usize, room) && has_token();
        // A sender that gave up on us broke the group first, and may then have changed what we read.
        fence(SeqCst);
        self.check()?;
        Ok(is_copied)
    }
}
