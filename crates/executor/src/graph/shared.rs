//! Buffers that outlive a graph, and who is using them.

use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use handles::{HandleId, Residence};

use super::access::{Data, Key};
use super::data::{ErasedVec, Value};
use super::{Graph, Tasks};
use crate::Error;

/// The count of users while one of them needs the buffer alone.
const EXCLUSIVE: usize = usize::MAX;

/// A buffer that several graphs can [share](Graph::share). It stays on a GPU from one's run to the next's.
/// Clones are the same buffer.
///
/// A run that writes it, or has a GPU body that uses it, needs it alone. Others may use it together.
/// Nobody waits for it: a call that finds it in use returns [`Error::InUse`].
///
/// ```
/// use executor::{Executor, Graph, Shared};
///
/// let executor = Executor::new()?;
/// let weights = Shared::new(vec![0.0f32; 4]);
/// let mut training = Graph::new();
/// let trained = training.share(&weights);
/// training.add_with(trained.write(), |weights| weights.iter_mut().for_each(|weight| *weight += 0.5));
/// let mut evaluation = Graph::new();
/// let (tested, score) = (evaluation.share(&weights), evaluation.data(0.0));
/// evaluation.add_with((tested.read(), score.write()), |(weights, score)| *score = weights.iter().sum());
///
/// executor.run(&mut training)?;
/// executor.run(&mut evaluation)?;
/// assert_eq!(*evaluation.get(score), 2.0);
/// assert_eq!(weights.read(<[f32]>::to_vec)?, [0.5; 4]);
/// # Ok::<(), executor::Error>(())
/// ```
pub struct Shared<T> {
    buffer: Arc<SharedBuffer>,
    invariant: PhantomData<fn(T) -> T>,
}

pub(crate) struct SharedBuffer {
    pub on_gpus: Arc<offload::Pieces>,
    values: ErasedVec,
    /// A lock that is only ever tried: the number of readers, or [`EXCLUSIVE`].
    users: AtomicUsize,
}

// SAFETY: `Shared::new` demands `Send + Sync` elements, and `users` guards them as a lock does.
unsafe impl Sync for SharedBuffer {}

impl SharedBuffer {
    fn try_lock(&self, is_exclusive: bool) -> Result<(), Error> {
        let more = |users| match users {
            0 if is_exclusive => Some(EXCLUSIVE),
            _ if is_exclusive || users == EXCLUSIVE => None,
            readers => Some(readers + 1),
        };
        self.users.fetch_update(Acquire, Relaxed, more).map(drop).map_err(|_| Error::InUse)
    }

    fn unlock(&self, is_exclusive: bool) {
        self.users.fetch_sub(if is_exclusive { EXCLUSIVE } else { 1 }, Release);
    }
}

impl<T: Send + Sync + 'static> Shared<T> {
    /// Takes over an array.
    pub fn new(values: Vec<T>) -> Self {
        let buffer =
            SharedBuffer { on_gpus: Default::default(), values: ErasedVec::new(values), users: 0.into() };
        Self { buffer: Arc::new(buffer), invariant: PhantomData }
    }

    /// Calls `body` with the elements, which are first brought home from a GPU.
    ///
    /// # Errors
    ///
    /// [`Error::InUse`] if a run or a call of [`write`](Self::write) needs the buffer alone just now, and
    /// [`Error::Graph`] if the GPU that had it has failed.
    pub fn read<R>(&self, body: impl FnOnce(&[T]) -> R) -> Result<R, Error> {
        // SAFETY: the lock keeps writers away.
        self.locked(false, || body(unsafe { self.buffer.values.slice().as_ref() }))
    }

    /// Like [`read`](Self::read), to change them.
    ///
    /// # Errors
    ///
    /// As for `read`, and if anyone else is using the buffer.
    pub fn write<R>(&self, body: impl FnOnce(&mut [T]) -> R) -> Result<R, Error> {
        self.locked(true, || {
            self.buffer.on_gpus.note_host_write();
            // SAFETY: the lock keeps all others away.
            body(unsafe { self.buffer.values.slice().as_mut() })
        })
    }

    fn locked<R>(&self, is_exclusive: bool, body: impl FnOnce() -> R) -> Result<R, Error> {
        let uses = [SharedUse {
            handle: HandleId(0),
            buffer: self.buffer.clone(),
            is_written: is_exclusive,
            is_on_gpus: false,
        }];
        let _locks = SharedLocks::take(&uses)?;
        self.buffer.on_gpus.fetch().map_err(Error::of_fetch)?;
        Ok(body())
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self { buffer: self.buffer.clone(), invariant: PhantomData }
    }
}

impl<T> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").finish_non_exhaustive()
    }
}

/// What one graph does with a shared buffer.
pub(crate) struct SharedUse {
    pub handle: HandleId,
    pub buffer: Arc<SharedBuffer>,
    pub is_written: bool,
    is_on_gpus: bool,
}

impl SharedUse {
    fn is_exclusive(&self) -> bool {
        self.is_written || self.is_on_gpus
    }
}

/// The right to these uses, until it is dropped.
pub(crate) struct SharedLocks<'a>(&'a [SharedUse]);

impl<'a> SharedLocks<'a> {
    pub fn take(uses: &'a [SharedUse]) -> Result<Self, Error> {
        let mut locks = Self(&[]);
        for (index, used) in uses.iter().enumerate() {
            used.buffer.try_lock(used.is_exclusive())?;
            locks.0 = &uses[..=index];
        }
        Ok(locks)
    }
}

impl Drop for SharedLocks<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|used| used.buffer.unlock(used.is_exclusive()));
    }
}

impl Tasks<'_> {
    /// Finds out how the tasks use each shared buffer.
    pub(super) fn survey_shared(&mut self) {
        if self.shared.is_empty() {
            return;
        }
        let mut shared = std::mem::take(&mut self.shared);
        for task in self.ids() {
            for used in self.handles.uses(task) {
                let whole = self.handles.parts.whole_of(used.handle());
                if let Ok(index) = shared.binary_search_by_key(&whole, |shared| shared.handle) {
                    shared[index].is_written |= used.writes();
                    shared[index].is_on_gpus |= self.gpu.bodies.has_any(task);
                }
            }
        }
        self.shared = shared;
    }
}

impl Graph<'_> {
    /// A handle to a buffer that other graphs may use too. Between runs, reach its value through the [`Shared`].
    pub fn share<T: Send + Sync + 'static>(&mut self, shared: &Shared<T>) -> Data<[T]> {
        let buffer = &shared.buffer;
        let value: NonNull<[T]> = buffer.values.slice();
        if let Some(known) = self.tasks.shared.iter().find(|known| Arc::ptr_eq(&known.buffer, buffer)) {
            return Data { key: Key { graph: self.id, index: known.handle }, value, invariant: PhantomData };
        }
        self.note_change();
        let data = self.register(value, value.len() * size_of::<T>(), Value::Shared);
        let handle = data.key.index;
        self.tasks.handles.regions[handle].residence = Residence::Resident;
        self.tasks.gpu.buffers.add_shared(handle, &buffer.on_gpus);
        self.tasks.shared.push(SharedUse {
            handle,
            buffer: buffer.clone(),
            is_written: false,
            is_on_gpus: false,
        });
        data
    }
}
