//! How tasks use handles.

use crate::index::HandleId;

/// How a task uses a handle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Read,
    Write,
    Overwrite,
    /// It writes one of the values of a `PerWorker`, so other such tasks may run beside it.
    OwnValue,
}

impl Mode {
    #[inline]
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Overwrite)
    }
}

/// One task's use of one handle.
#[derive(Clone, Copy, Debug)]
pub struct Use(u32);

impl Use {
    #[inline]
    pub fn new(HandleId(handle): HandleId, mode: Mode) -> Self {
        Self(handle << 2 | mode as u32)
    }

    #[inline]
    pub fn handle(self) -> HandleId {
        HandleId(self.0 >> 2)
    }

    #[inline]
    pub fn writes(self) -> bool {
        self.0 & 3 == Mode::Write as u32 || !self.needs_value()
    }

    /// Whether the task must see the handle's present value.
    #[inline]
    pub fn needs_value(self) -> bool {
        self.0 & 3 != Mode::Overwrite as u32
    }
}
