//! The values behind data handles.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use handles::{HandleId, Index, Region, Residence};

use super::access::{Data, Key};
use super::{Graph, MAX_EDGES};

/// Who is to drop the value behind a handle.
pub(crate) enum Value {
    Owned(ErasedVec),
    Borrowed,
    /// It is part of another handle, or in pinned memory.
    Foreign,
    /// It is part of another handle, and this says which.
    Tile(ErasedVec),
    /// It belongs to a [`Shared`](crate::Shared).
    Shared,
    Taken,
}

/// A `Vec` of `Send` elements, without their type.
pub(crate) struct ErasedVec {
    elements: *mut u8,
    length: usize,
    capacity: usize,
    drop: unsafe fn(&Self),
}

// SAFETY: `new` demands `Send` elements.
unsafe impl Send for ErasedVec {}

impl ErasedVec {
    pub fn new<T: Send>(values: Vec<T>) -> Self {
        let mut values = ManuallyDrop::new(values);
        // SAFETY: this is called once, by `Drop`, with the type that the vector had.
        let drop = |this: &Self| drop(unsafe { this.restore::<T>() });
        Self { elements: values.as_mut_ptr().cast(), length: values.len(), capacity: values.capacity(), drop }
    }

    /// Its first element, if that is a `T`.
    pub fn elements<T>(&self) -> NonNull<T> {
        NonNull::new(self.elements.cast()).expect("a vector's pointer is not null")
    }

    /// Its elements, if they are `T`s.
    pub fn slice<T>(&self) -> NonNull<[T]> {
        NonNull::slice_from_raw_parts(self.elements(), self.length)
    }

    /// # Safety
    ///
    /// `T` is the elements' type, and `self` is neither restored again nor dropped afterwards.
    unsafe fn restore<T>(&self) -> Vec<T> {
        // SAFETY: these are the parts of a `Vec<T>`.
        unsafe { Vec::from_raw_parts(self.elements.cast(), self.length, self.capacity) }
    }
}

impl Drop for ErasedVec {
    fn drop(&mut self) {
        // SAFETY: `new` made the function for this vector. What the elements borrow is still alive,
        // since the graph's `Closures` has the compiler check `'env`.
        unsafe { (self.drop)(self) }
    }
}

/// What [`Graph::take`] returns for a `Data<Self>`: a `T` for a `T`, and a `Vec<T>` for a `[T]`.
pub trait Owned: Stored {
    /// The value outside the graph.
    type Value;

    #[doc(hidden)]
    fn from_elements(elements: Vec<Self::Element>) -> Self::Value;
}

/// Seals [`Owned`].
pub trait Stored {
    type Element;
}

impl<T> Stored for T {
    type Element = T;
}

impl<T> Stored for [T] {
    type Element = T;
}

impl<T> Owned for T {
    type Value = T;

    fn from_elements(mut elements: Vec<T>) -> T {
        elements.pop().expect("`data` stores one element")
    }
}

impl<T> Owned for [T] {
    type Value = Vec<T>;

    fn from_elements(elements: Vec<T>) -> Vec<T> {
        elements
    }
}

impl<'env> Graph<'env> {
    /// Moves a value into the graph, for tasks to [read](Data::read) and [write](Data::write).
    ///
    /// The planner counts `size_of::<T>()` bytes for it, so give arrays to [`buffer`](Self::buffer).
    pub fn data<T: Send + Sync + 'env>(&mut self, value: T) -> Data<T> {
        let Data { key, value, .. } = self.buffer(vec![value]);
        Data { key, value: value.cast(), invariant: PhantomData }
    }

    /// Moves an array into the graph. Tasks see a slice.
    pub fn buffer<T: Send + Sync + 'env>(&mut self, values: Vec<T>) -> Data<[T]> {
        let bytes = size_of_val(values.as_slice());
        let values = ErasedVec::new(values);
        self.register(values.slice(), bytes, Value::Owned(values))
    }

    /// Lends the graph a value or a slice, until the graph is dropped.
    pub fn borrow<T: ?Sized + Send + Sync>(&mut self, value: &'env mut T) -> Data<T> {
        let bytes = size_of_val(value);
        self.register(NonNull::from(value), bytes, Value::Borrowed)
    }

    /// The value behind a handle, between runs. One that is on a GPU is brought home first.
    ///
    /// # Panics
    ///
    /// If another graph issued the handle, or its value was taken, is [`Shared`](crate::Shared), or was lost
    /// with the GPU that had it.
    #[track_caller]
    pub fn get<T: ?Sized>(&self, data: Data<T>) -> &T {
        self.assert_reachable(data);
        if let Err(error) = self.tasks.fetch(data.key.index) {
            panic!("{data:?}: {error}");
        }
        // SAFETY: this graph keeps the value alive, and all writing needs `&mut self`.
        unsafe { data.value.as_ref() }
    }

    /// The value behind a handle, to change between runs.
    ///
    /// # Panics
    ///
    /// As for [`get`](Self::get).
    #[track_caller]
    pub fn get_mut<T: ?Sized>(&mut self, mut data: Data<T>) -> &mut T {
        self.get(data);
        self.tasks.gpu.buffers.note_host_write(&self.tasks.handles, data.key.index);
        // SAFETY: this graph keeps the value alive, and all other access borrows `self`.
        unsafe { data.value.as_mut() }
    }

    /// Moves out a value that was given to [`data`](Self::data) or [`buffer`](Self::buffer).
    ///
    /// If any task uses the handle, the graph is refused from then on.
    ///
    /// # Panics
    ///
    /// As for [`get`](Self::get), and if the graph does not own the value as a whole.
    #[track_caller]
    pub fn take<T: Owned + ?Sized>(&mut self, data: Data<T>) -> T::Value {
        let handle = data.key.index;
        self.leave_gpus(data);
        let values = match std::mem::replace(&mut self.values[handle], Value::Taken) {
            Value::Owned(values) => ManuallyDrop::new(values),
            other => {
                self.values[handle] = other;
                panic!(
                    "{data:?} is not the graph's to give: it is borrowed, pinned, or a part of another handle"
                );
            }
        };
        self.reject_users_of(handle);
        // SAFETY: the handle is this graph's, and its type is invariant, so `T` is what was stored.
        // No task can run on the value again, and `assert_present` guards all other access.
        T::from_elements(unsafe { values.restore() })
    }

    #[track_caller]
    pub(crate) fn assert_present<T: ?Sized>(&self, data: Data<T>) {
        assert!(data.key.graph == self.id, "{data:?} belongs to another graph");
        assert!(!self.is_taken(data.key.index), "the value of {data:?} was taken out of the graph");
    }

    /// Another graph's run may be using a shared buffer, even while this one is borrowed.
    #[track_caller]
    pub(crate) fn assert_reachable<T: ?Sized>(&self, data: Data<T>) {
        self.assert_present(data);
        let is_shared =
            matches!(self.values[self.tasks.handles.parts.whole_of(data.key.index)], Value::Shared);
        assert!(
            !is_shared,
            "{data:?} is shared between graphs; reach it through `Shared::read` or `Shared::write`"
        );
    }

    /// Brings all of a handle's buffer home, before it leaves the graph.
    #[track_caller]
    fn leave_gpus<T: ?Sized>(&mut self, data: Data<T>) {
        self.assert_reachable(data);
        match self.tasks.gpu.buffers.leave_gpus(&self.tasks.handles, data.key.index) {
            Ok(false) => {}
            Ok(true) => self.note_change(),
            Err(error) => panic!("{data:?}: {error}"),
        }
    }

    pub(super) fn is_taken(&self, handle: HandleId) -> bool {
        matches!(self.values[self.tasks.handles.parts.whole_of(handle)], Value::Taken)
    }

    pub(crate) fn register<T: ?Sized>(&mut self, value: NonNull<T>, bytes: usize, owner: Value) -> Data<T> {
        let index = HandleId::from_index(self.users.len());
        if self.users.len() >= MAX_EDGES {
            self.reject(format!("a graph holds at most {MAX_EDGES} data handles"));
        }
        self.users.push(Default::default());
        let is_borrowed = matches!(owner, Value::Borrowed);
        self.values.push(owner);
        self.tasks.handles.regions.push(Region {
            ptr: value.as_ptr().cast(),
            bytes,
            is_borrowed,
            residence: Residence::Host,
        });
        Data { key: Key { graph: self.id, index }, value, invariant: PhantomData }
    }
}
