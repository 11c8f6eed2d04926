//! Initialisation, devices and contexts.

use std::ffi::c_char;

use super::{Out, put};
use crate::state::{CURRENT, Handle};
use crate::status::{self, *};

fn uuid(card: usize) -> [u8; 16] {
    [0xa0 + card as u8; 16]
}

fn uuid_text(card: usize) -> String {
    let group = |bytes| format!("{:02x}", uuid(card)[0]).repeat(bytes);
    format!("GPU-{}", [4, 2, 2, 2, 6].map(group).join("-"))
}

/// The bus order is the reverse of the driver's, to catch code that confuses the two.
fn bus(card: usize) -> i32 {
    0xf0 - 0x10 * card as i32
}

/// The list names cards by number or by a prefix of their UUID, and ends at its first bad entry.
fn visible(cards: usize) -> Vec<usize> {
    let mut numbered = Vec::from_iter(0..cards);
    if std::env::var("CUDA_DEVICE_ORDER").is_ok_and(|order| order == "PCI_BUS_ID") {
        numbered.sort_by_key(|&card| bus(card));
    }
    let Ok(list) = std::env::var("CUDA_VISIBLE_DEVICES") else { return numbered };
    let find = |entry: &str| {
        let named = |&card: &usize| {
            entry.parse().is_ok_and(|number: usize| numbered.get(number) == Some(&card))
                || entry.starts_with("GPU-") && uuid_text(card).starts_with(entry)
        };
        let matches: Vec<_> = (0..cards).filter(named).collect();
        (matches.len() == 1).then(|| matches[0])
    };
    list.split(',').map_while(find).collect()
}

/// # Safety
/// `buffer` is null or has room for `size` bytes.
unsafe fn put_text(buffer: *mut c_char, size: i32, text: &str) -> Result {
    require(!buffer.is_null() && size > 0, INVALID_VALUE)?;
    let length = text.len().min(size as usize - 1);
    // SAFETY: `length + 1 <= size`.
    unsafe {
        buffer.copy_from(text.as_ptr().cast(), length);
        buffer.add(length).write(0);
    }
    Ok(())
}

export! {
    fn cuInit(state, flags: u32) {
        require(flags == 0, INVALID_VALUE)?;
        if state.cards.is_empty() {
            state.cards = visible(state.script.cards);
        }
        require(!state.cards.is_empty(), NO_DEVICE)
    }

    fn cuDriverGetVersion(_, version: Out<i32>) {
        put(&mut version, 12_000)
    }

    fn cuGetErrorName(_, error: Status, text: Out<*const c_char>) {
        put(&mut text, status::name(error).ok_or(INVALID_VALUE)?.as_ptr())
    }

    fn cuGetErrorString(_, error: Status, text: Out<*const c_char>) {
        put(&mut text, status::name(error).ok_or(INVALID_VALUE)?.as_ptr())
    }

    fn cuDeviceGetCount(state, count: Out<i32>) {
        state.initialised()?;
        put(&mut count, state.cards.len() as i32)
    }

    fn cuDeviceGet(state, device: Out<i32>, ordinal: i32) {
        state.card(ordinal)?;
        put(&mut device, ordinal)
    }

    fn cuDeviceGetName(state, name: *mut c_char, size: i32, device: i32) {
        state.card(device)?;
        let text = state.script.pose.as_ref().map_or("hetsched test driver", |(_, name)| name);
        // SAFETY: the caller gives the buffer's size.
        unsafe { put_text(name, size, text) }
    }

    fn cuDeviceGetPCIBusId(state, address: *mut c_char, size: i32, device: i32) {
        let text = format!("0000:{:02X}:00.0", bus(state.card(device)?));
        let text = state.script.pose.clone().map_or(text, |(pci, _)| pci);
        // SAFETY: the caller gives the buffer's size.
        unsafe { put_text(address, size, &text) }
    }

    fn cuDeviceGetUuid(state, id: Out<[u8; 16]>, device: i32) {
        put(&mut id, uuid(state.card(device)?))
    }

    fn cuDeviceGetUuid_v2(state, id: Out<[u8; 16]>, device: i32) {
        put(&mut id, uuid(state.card(device)?))
    }

    fn cuDeviceTotalMem_v2(state, bytes: Out<usize>, device: i32) {
        state.card(device)?;
        put(&mut bytes, state.memory.capacity)
    }

    fn cuDeviceGetAttribute(state, value: Out<i32>, attribute: u32, device: i32) {
        let card = state.card(device)?;
        put(&mut value, match attribute {
            1 => 1024,               // threads in a block
            16 => 4,                 // multiprocessors
            33 => bus(card),
            75 => 8,                 // compute capability, major
            20 => state.compute_mode,
            34 | 50 | 76 => 0,       // PCI device and domain, minor capability
            19 | 41 | 115 => 1,      // mapped host memory, unified addressing, memory pools
            _ => return Err(INVALID_VALUE),
        })
    }

    fn cuDevicePrimaryCtxRetain(state, context: Out<Handle>, device: i32) {
        put(&mut context, state.primary_context(device)?)
    }

    fn cuDevicePrimaryCtxRelease_v2(state, device: i32) {
        state.card(device).map(drop)
    }

    fn cuDeviceCanAccessPeer(state, is_possible: Out<i32>, device: i32, peer: i32) {
        put(&mut is_possible, (state.card(device)? != state.card(peer)? && !state.script.has_no_peer_access).into())
    }

    fn cuCtxEnablePeerAccess(state, peer: Handle, flags: u32) {
        let (device, peer) = (state.device()?, state.device_of(peer)?);
        require(flags == 0, INVALID_VALUE)?;
        require(device != peer && !state.script.has_no_peer_access, PEER_ACCESS_UNSUPPORTED)?;
        require(state.peer_access.insert((device, peer)), PEER_ACCESS_ALREADY_ENABLED)
    }

    fn cuCtxGetCurrent(state, context: Out<Handle>) {
        state.initialised()?;
        put(&mut context, CURRENT.get())
    }

    fn cuCtxSetCurrent(state, context: Handle) {
        if context != 0 {
            state.device_of(context)?;
        }
        CURRENT.set(context);
        Ok(())
    }
}
