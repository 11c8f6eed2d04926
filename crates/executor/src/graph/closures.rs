//! The closures of a graph, packed one after another in the order added.

use std::marker::PhantomData;
use std::ptr::NonNull;

use bumpalo::Bump;

use crate::spare::Spare;
use crate::{BoxError, Context};

/// A closure in some [`Closures`], without its type or its lifetime.
#[derive(Clone, Copy)]
pub(crate) struct Closure {
    pub(super) state: NonNull<u8>,
    call: unsafe fn(NonNull<u8>, &Context<'_>) -> Result<(), BoxError>,
}

// SAFETY: the closure is `Send`, and is reached only through `call`, which demands exclusive use.
unsafe impl Send for Closure {}
// SAFETY: as for `Send`.
unsafe impl Sync for Closure {}

impl Closure {
    /// # Safety
    ///
    /// Its `Closures` is alive, and no other call of it is in progress.
    #[inline]
    pub unsafe fn call(self, context: &Context<'_>) -> Result<(), BoxError> {
        // SAFETY: `store` paired the function with a value of its type.
        unsafe { (self.call)(self.state, context) }
    }
}

/// Drops one stored closure. A `Vec` of these goes on with the others if one panics.
struct Destructor {
    state: NonNull<u8>,
    drop: unsafe fn(NonNull<u8>),
}

// SAFETY: the closure is `Send`.
unsafe impl Send for Destructor {}

impl Drop for Destructor {
    fn drop(&mut self) {
        // SAFETY: `store` made one destructor for the value, and the arena is freed afterwards.
        unsafe { (self.drop)(self.state) }
    }
}

static SPARE_ARENA: Spare<Bump> = Spare::new();

#[derive(Default)]
pub(super) struct Closures<'env> {
    destructors: Vec<Destructor>,
    arena: Bump,
    /// In a large graph, that of the closures from before it took the spare one.
    first_arena: Option<Bump>,
    /// Makes the compiler check what the closures borrow, as it would if they were boxed.
    owns: PhantomData<std::cell::UnsafeCell<Box<dyn Send + 'env>>>,
}

impl<'env> Closures<'env> {
    #[inline]
    pub fn store<F>(&mut self, body: F) -> Closure
    where
        F: FnMut(&Context<'_>) -> Result<(), BoxError> + Send + 'env,
    {
        let state = NonNull::from(self.arena.alloc(body)).cast();
        if std::mem::needs_drop::<F>() {
            // SAFETY: `state` holds an `F`.
            let drop = |state: NonNull<u8>| unsafe { state.cast::<F>().drop_in_place() };
            self.destructors.push(Destructor { state, drop });
        }
        // SAFETY: `state` holds an `F`, of which `Closure::call` demands exclusive use.
        Closure { state, call: |state, context| unsafe { state.cast::<F>().as_mut()(context) } }
    }

    /// Called at most once.
    pub fn take_spare_memory(&mut self) {
        assert!(self.first_arena.is_none(), "its closures would be freed");
        self.first_arena = Some(std::mem::replace(&mut self.arena, SPARE_ARENA.take().unwrap_or_default()));
    }
}

/// The fields know nothing of `'env`, so without this a graph could be dropped after what it borrows.
impl Drop for Closures<'_> {
    fn drop(&mut self) {
        if self.first_arena.is_some() {
            self.destructors.clear();
            self.arena.reset();
            let bytes = self.arena.allocated_bytes();
            SPARE_ARENA.offer(std::mem::take(&mut self.arena), bytes);
        }
    }
}
