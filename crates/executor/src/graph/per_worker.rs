//! Values of which each thread has its own: scratch space, and the partial results of reductions.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use handles::{HandleId, Mode};
use thread_local::ThreadLocal;

use super::Graph;
use super::access::{Access, Data, Key, Lend};
use crate::Context;
use crate::context::thread_key;

/// An [`Access`] that gives a task `&mut T`, a value of the thread that runs it. So such tasks can run at once.
///
/// It comes from [`Graph::per_worker`] or [`Graph::reduction`].
pub struct PerWorker<T: Send>(Data<Values<T>>);

struct Values<T: Send> {
    by_thread: ThreadLocal<CachePadded<UnsafeCell<Option<T>>>>,
    /// It lives for the graph's `'env`, as this struct does.
    create: Box<dyn Fn() -> T + Send + Sync>,
}

impl<T: Send> Values<T> {
    fn drain(&mut self) -> impl Iterator<Item = T> {
        self.by_thread.iter_mut().filter_map(|value| value.get_mut().take())
    }
}

impl<T: Send> Clone for PerWorker<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Send> Copy for PerWorker<T> {}

impl<T: Send> fmt::Debug for PerWorker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PerWorker").field(&self.0.key.index.0).finish()
    }
}

impl<'a, T: Send> Lend<'a> for PerWorker<T> {
    type View = &'a mut T;

    fn declare(&self, found: &mut impl FnMut(Key, Mode)) {
        found(self.0.key, Mode::OwnValue);
    }

    unsafe fn lend(&'a self, context: &'a Context<'a>) -> &'a mut T {
        // The iterator over a `Vec` of accesses could be sent to another thread.
        assert!(context.thread == thread_key(), "a per-worker value must be taken on its task's own thread");
        // SAFETY: the values live and nothing drains them. This thread's has no other user: a task
        // lists it once, and a thread that is inside a task starts no other of the same run.
        unsafe {
            let values = self.0.value.as_ref();
            (*values.by_thread.get_or_default().get()).get_or_insert_with(&values.create)
        }
    }
}

type Step<'env> = Arc<dyn Fn(&mut Graph<'env>) + Send + Sync + 'env>;

struct Reduction<'env> {
    target: HandleId,
    add_merge: Step<'env>,
    discard: Step<'env>,
}

#[derive(Default)]
pub(super) struct Reductions<'env> {
    /// By the handle of their partial results.
    all: BTreeMap<HandleId, Reduction<'env>>,
    /// Those with contributions that no task merges yet, by the whole of their target.
    open: BTreeMap<HandleId, Vec<HandleId>>,
}

impl Reductions<'_> {
    pub fn note_contribution(&mut self, partials: HandleId) {
        if let Some(reduction) = self.all.get(&partials) {
            let open = self.open.entry(reduction.target).or_default();
            if !open.contains(&partials) {
                open.push(partials);
            }
        }
    }
}

impl<'env> Graph<'env> {
    /// Scratch space. Each thread that runs a task with this access makes its own value on first
    /// use, and keeps it for later tasks and runs.
    pub fn per_worker<T: Send + 'env>(
        &mut self,
        create: impl Fn() -> T + Send + Sync + 'env,
    ) -> PerWorker<T> {
        let create: Box<dyn Fn() -> T + Send + Sync + 'env> = Box::new(create);
        // SAFETY: only the lifetime changes. The graph owns the closure, and alone can reach it.
        let create = unsafe {
            std::mem::transmute::<Box<dyn Fn() -> T + Send + Sync + 'env>, Box<dyn Fn() -> T + Send + Sync>>(
                create,
            )
        };
        PerWorker(self.data(Values { by_thread: ThreadLocal::new(), create }))
    }

    /// An access by which tasks add to `target` at the same time, each thread to a partial result
    /// that starts as `identity()`.
    ///
    /// Before the next task that uses `target`, or else at its end, the graph adds a task that
    /// calls `merge(target, partial)` for each partial result, in no fixed order.
    ///
    /// ```
    /// # use executor::{Executor, Graph};
    /// let mut graph = Graph::new();
    /// let total = graph.data(0u64);
    /// let sum = graph.reduction(total, || 0, |total, partial| *total += partial);
    /// for number in 1..=100 {
    ///     graph.add_with(sum, move |sum| *sum += number);
    /// }
    /// Executor::new()?.run(&mut graph)?;
    /// assert_eq!(*graph.get(total), 5050);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// As for [`get`](Self::get).
    #[track_caller]
    pub fn reduction<T: ?Sized + 'env, P: Send + 'env>(
        &mut self,
        target: Data<T>,
        identity: impl Fn() -> P + Send + Sync + 'env,
        merge: impl Fn(&mut T, P) + Send + Sync + 'env,
    ) -> PerWorker<P> {
        self.assert_present(target);
        let PerWorker(partials) = self.per_worker(identity);
        let merge = Arc::new(merge);
        let task_type = format!("reduction at {}", std::panic::Location::caller());
        let add_merge = Arc::new(move |graph: &mut Self| {
            let merge = merge.clone();
            let access = (target.write(), partials.write());
            let body = graph.store_lending(access, move |(target, partials)| {
                partials.drain().for_each(|partial| merge(target, partial));
                Ok(())
            });
            graph.push::<Values<P>, _>(access, Some(body)).task_type(&task_type);
        });
        let discard = Arc::new(move |graph: &mut Self| graph.get_mut(partials).drain().for_each(drop));
        let target = self.tasks.handles.parts.whole_of(target.key.index);
        self.reductions.all.insert(partials.key.index, Reduction { target, add_merge, discard });
        PerWorker(partials)
    }

    /// Adds the merges that must come before a task with this access.
    #[inline]
    pub(super) fn close_reductions_of(&mut self, access: &impl Access) {
        access.declare(&mut |key, _| {
            if !self.reductions.open.is_empty() && key.graph == self.id {
                self.close_reductions_into(self.tasks.handles.parts.whole_of(key.index));
            }
        });
    }

    pub(super) fn close_all_reductions(&mut self) {
        while let Some((&target, _)) = self.reductions.open.first_key_value() {
            self.close_reductions_into(target);
        }
    }

    fn close_reductions_into(&mut self, target: HandleId) {
        for partials in self.reductions.open.remove(&target).unwrap_or_default() {
            self.reductions.all[&partials].add_merge.clone()(self);
        }
    }

    /// Drops what a run that ended early has left unmerged, so that the next does not count it.
    pub(crate) fn discard_partial_results(&mut self) {
        let steps: Vec<_> = self.reductions.all.values().map(|reduction| reduction.discard.clone()).collect();
        steps.into_iter().for_each(|discard| discard(self));
    }
}
