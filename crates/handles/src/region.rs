//! The memory behind handles.

/// The memory behind a handle.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub ptr: *mut u8,
    pub bytes: usize,
    pub is_borrowed: bool,
    /// It counts only for a handle that is not part of another.
    pub residence: Residence,
}

/// Where a value is between runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Residence {
    Host,
    /// Wherever it was last written.
    Resident,
    /// Nowhere.
    Scratch,
}

// SAFETY: an address and a size. Whoever follows the pointer must justify that.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}
