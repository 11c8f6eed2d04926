//! What a GPU body receives for the handles that its task declared.

use bytemuck::Pod;
use offload::{Driver, Lends};

use super::access::Key;
use crate::{Access, BoxError, Overwrite, Read, TaskMut, Tile, WithContext, Write};

impl<'env, A> TaskMut<'_, 'env, A> {
    /// Gives the task its body for one driver.
    pub(crate) fn set_body<D: Driver>(
        self,
        mut body: impl for<'a> FnMut(&'a D::Gpu<'a>, <A as LendOnGpu<'a, D>>::OnGpu) -> Result<(), BoxError>
        + Send
        + 'env,
    ) -> Self
    where
        A: Access + for<'a> LendOnGpu<'a, D> + 'env,
    {
        let access = self.access.clone();
        access.declare_tiles(&mut |key| {
            // Tasks can lend a tile that they were given to another graph, which does not know its elements.
            if key.graph == self.graph.id && self.graph.tasks.handles.parts.shape(key.index).is_none() {
                self.graph.reject_task(
                    self.task,
                    "has a GPU body for a tile that does not come from this graph's `tile`",
                );
            }
        });
        // SAFETY: a feeder makes `gpu` for this task, whose access this is, in a run of a checked graph.
        self.graph.tasks.gpu.bodies.set::<D>(self.task, move |gpu| body(gpu, unsafe { access.lend_on(gpu) }));
        self
    }
}

/// How an [`Access`] reaches the bodies of the driver `D`. It is sealed.
pub trait LendOnGpu<'a, D: Driver> {
    type OnGpu;

    /// Reports the handles that are tiles.
    fn declare_tiles(&self, _found: &mut impl FnMut(Key)) {}

    /// # Safety
    ///
    /// `gpu` was made for a task that declared this access, in a graph that passed its check.
    unsafe fn lend_on(&self, gpu: &'a D::Gpu<'a>) -> Self::OnGpu;
}

macro_rules! handles {
    (@one $access:ident, $value:ty, $is_tile:literal, $view:ident, $lend:ident) => {
        impl<'a, T: Pod, D: Lends<'a, T>> LendOnGpu<'a, D> for $access<$value> {
            type OnGpu = D::$view;

            fn declare_tiles(&self, found: &mut impl FnMut(Key)) {
                if $is_tile {
                    found(self.0.key);
                }
            }

            unsafe fn lend_on(&self, gpu: &'a D::Gpu<'a>) -> Self::OnGpu {
                // SAFETY: the task declared the handle, and no other that overlaps it unless both are only read.
                unsafe { D::$lend(gpu, self.0.key.index) }
            }
        }
    };
    ($($value:ty: $is_tile:literal;)*) => {$(
        handles!(@one Read, $value, $is_tile, View, view);
        handles!(@one Write, $value, $is_tile, ViewMut, view_mut);
        handles!(@one Overwrite, $value, $is_tile, ViewMut, view_mut);
    )*};
}
handles! {
    [T]: false;
    T: false;
    Tile<T>: true;
}

impl<'a, D: Driver> LendOnGpu<'a, D> for WithContext {
    type OnGpu = ();

    unsafe fn lend_on(&self, _: &'a D::Gpu<'a>) {}
}

impl<'a, D: Driver, A: LendOnGpu<'a, D>, const N: usize> LendOnGpu<'a, D> for [A; N] {
    type OnGpu = [A::OnGpu; N];

    fn declare_tiles(&self, found: &mut impl FnMut(Key)) {
        self.iter().for_each(|access| access.declare_tiles(found));
    }

    unsafe fn lend_on(&self, gpu: &'a D::Gpu<'a>) -> Self::OnGpu {
        // SAFETY: the caller's promise covers every element.
        self.each_ref().map(|access| unsafe { access.lend_on(gpu) })
    }
}

impl<'a, D: Driver, A: LendOnGpu<'a, D>> LendOnGpu<'a, D> for Vec<A> {
    type OnGpu = Vec<A::OnGpu>;

    fn declare_tiles(&self, found: &mut impl FnMut(Key)) {
        self.iter().for_each(|access| access.declare_tiles(found));
    }

    unsafe fn lend_on(&self, gpu: &'a D::Gpu<'a>) -> Self::OnGpu {
        // SAFETY: the caller's promise covers every element.
        self.iter().map(|access| unsafe { access.lend_on(gpu) }).collect()
    }
}

/// Implements the trait for a tuple and each of its tails.
macro_rules! tuples {
    () => {
        impl<'a, D: Driver> LendOnGpu<'a, D> for () {
            type OnGpu = ();

            unsafe fn lend_on(&self, _: &'a D::Gpu<'a>) {}
        }
    };
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<'a, D: Driver, $first: LendOnGpu<'a, D>, $($rest: LendOnGpu<'a, D>),*> LendOnGpu<'a, D> for ($first, $($rest,)*) {
            type OnGpu = ($first::OnGpu, $($rest::OnGpu,)*);

            fn declare_tiles(&self, found: &mut impl FnMut(Key)) {
                let ($first, $($rest,)*) = self;
                $first.declare_tiles(found);
                $($rest.declare_tiles(found);)*
            }

            unsafe fn lend_on(&self, gpu: &'a D::Gpu<'a>) -> Self::OnGpu {
                let ($first, $($rest,)*) = self;
                // SAFETY: the caller's promise covers every field.
                unsafe { ($first.lend_on(gpu), $($rest.lend_on(gpu),)*) }
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C E F G H I);
