//! The calls that an executor passes on to its pool.

use crate::{BoxError, Error, Executor, Items, Scope, Stream};

impl Executor {
    /// Passes every item of a stream through its stages. Returns how many there were.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run). The failure is that of the earliest item, named with its stage, and
    /// the items before it have passed all stages.
    pub fn stream(&self, stream: Stream<'_>) -> Result<u64, Error> {
        self.pool.stream(stream).map_err(Error::of_pool)
    }

    /// Calls both closures, at the same time if a worker is idle.
    ///
    /// ```
    /// # use executor::Executor;
    /// fn fibonacci(executor: &Executor, n: u64) -> u64 {
    ///     if n < 2 {
    ///         return n;
    ///     }
    ///     let (a, b) = executor.join(|| fibonacci(executor, n - 1), || fibonacci(executor, n - 2));
    ///     a + b
    /// }
    /// assert_eq!(fibonacci(&Executor::new()?, 10), 55);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If a closure does, once both have ended.
    #[inline]
    pub fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        self.pool.join(first, second)
    }

    /// Calls `body`, and waits for all that it [spawns](Scope::spawn), which may borrow from the stack.
    ///
    /// ```
    /// let mut squares = [0; 4];
    /// executor::Executor::new()?.scope(|scope| {
    ///     for (index, square) in squares.iter_mut().enumerate() {
    ///         scope.spawn(move |_| *square = index * index);
    ///     }
    /// })?;
    /// assert_eq!(squares, [0, 1, 4, 9]);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Cancelled`] if a task calls this, and its run is cancelled or fails. Closures that
    /// had not started are then dropped.
    ///
    /// # Panics
    ///
    /// If a closure does, once none is running. No more start after a panic.
    pub fn scope<'env, R: Send>(&self, body: impl FnOnce(&Scope<'env>) -> R + Send) -> Result<R, Error> {
        self.pool.scope(body).map_err(Error::of_pool)
    }

    /// Calls `body` for each of the [`Items`], which are split up as workers fall idle.
    ///
    /// # Errors
    ///
    /// As for [`scope`](Self::scope): some items were then left out. Panics are treated as there, too.
    pub fn for_each<I: Items>(&self, items: I, body: impl Fn(I::Item) + Sync) -> Result<(), Error> {
        self.pool.for_each(items, body).map_err(Error::of_pool)
    }

    /// Like [`for_each`](Self::for_each), until `body` returns an error.
    ///
    /// # Errors
    ///
    /// As for `for_each`, and [`Error::Failed`] with the error that came first, named by its item's number.
    pub fn try_for_each<I: Items>(
        &self,
        items: I,
        body: impl Fn(I::Item) -> Result<(), BoxError> + Sync,
    ) -> Result<(), Error> {
        self.pool.try_for_each(items, body).map_err(Error::of_pool)
    }

    /// Maps the items, and returns the results in their order.
    ///
    /// # Errors
    ///
    /// As for [`for_each`](Self::for_each).
    pub fn collect<I: Items, T: Send>(
        &self,
        items: I,
        map: impl Fn(I::Item) -> T + Sync,
    ) -> Result<Vec<T>, Error> {
        self.pool.collect(items, map).map_err(Error::of_pool)
    }

    /// Maps the items, and combines the results in their order.
    ///
    /// `combine` should be associative, and leave a value alone when the other is `identity()`. How the
    /// results are grouped depends only on their number, so a sum of floats has the same bits in every
    /// run, on any number of workers.
    ///
    /// ```
    /// let words = ["one", "two", "three"];
    /// let letters = executor::Executor::new()?.reduce(&words, || 0, |word| word.len(), |a, b| a + b)?;
    /// assert_eq!(letters, 11);
    /// # Ok::<(), executor::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`for_each`](Self::for_each).
    pub fn reduce<I: Items, T: Send>(
        &self,
        items: I,
        identity: impl Fn() -> T + Sync,
        map: impl Fn(I::Item) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<T, Error> {
        self.pool.reduce(items, identity, map, combine).map_err(Error::of_pool)
    }
}
