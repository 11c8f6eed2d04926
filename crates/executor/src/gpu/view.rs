//! What a GPU body receives for the handles that its task declared.

use cudarc::driver::{CudaView, CudaViewMut, DeviceRepr};

use super::Gpu;
use crate::graph::access::Key;
use crate::{Access, Overwrite, Read, Tile, WithContext, Write};

/// Plain data that can be copied to a GPU and back, and for which any bytes are a valid value.
pub trait Element: DeviceRepr + bytemuck::Pod {}

impl<T: DeviceRepr + bytemuck::Pod> Element for T {}

/// An [`Access`] that a GPU body can be given. Its handles hold a `[T]` or a single `T`, which is
/// seen as one element, or a [`Tile<T>`], which is seen as its rows with no gap between them. `T` is an [`Element`].
///
/// | access | view |
/// |---|---|
/// | [`data.read()`](crate::Data::read) | [`CudaView<T>`] |
/// | [`data.write()`](crate::Data::write) | [`CudaViewMut<T>`], holding the present value |
/// | [`data.overwrite()`](crate::Data::overwrite) | [`CudaViewMut<T>`], holding anything |
/// | [`WithContext`] | `()` |
/// | a tuple, an array or a `Vec` of accesses | the same of their views |
pub trait GpuAccess: Access + for<'a> LendOnGpu<'a> {}

impl<A: Access + for<'a> LendOnGpu<'a>> GpuAccess for A {}

/// What a GPU body receives for the access `A`, for the length of one call.
pub type GpuView<'a, A> = <A as LendOnGpu<'a>>::OnGpu;

/// The sealed workings of [`GpuAccess`].
pub trait LendOnGpu<'a, Outlives = &'a Self> {
    type OnGpu;

    /// Reports the handles that are tiles.
    fn declare_tiles(&self, _found: &mut impl FnMut(Key)) {}

    /// # Safety
    ///
    /// `gpu` was made for a task that declared this access, in a graph that passed its check.
    unsafe fn lend_on(&'a self, gpu: &'a Gpu<'a>) -> Self::OnGpu;
}

macro_rules! handles {
    (@one $access:ident, $value:ty, $is_tile:literal, $view:ident, $lend:ident) => {
        impl<'a, T: Element> LendOnGpu<'a> for $access<$value> {
            type OnGpu = $view<'a, T>;

            fn declare_tiles(&self, found: &mut impl FnMut(Key)) {
                if $is_tile {
                    found(self.0.key);
                }
            }

            unsafe fn lend_on(&'a self, gpu: &'a Gpu<'a>) -> Self::OnGpu {
                // SAFETY: the task declared the handle, and no other that overlaps it unless both are only read.
                unsafe { gpu.$lend(self.0.key.index) }
            }
        }
    };
    ($($value:ty: $is_tile:literal;)*) => {$(
        handles!(@one Read, $value, $is_tile, CudaView, view);
        handles!(@one Write, $value, $is_tile, CudaViewMut, view_mut);
        handles!(@one Overwrite, $value, $is_tile, CudaViewMut, view_mut);
    )*};
}
handles! {
    [T]: false;
    T: false;
    Tile<T>: true;
}

impl<'a> LendOnGpu<'a> for WithContext {
    type OnGpu = ();

    unsafe fn lend_on(&'a self, _: &'a Gpu<'a>) {}
}

impl<'a, A: LendOnGpu<'a>, const N: usize> LendOnGpu<'a> for [A; N] {
    type OnGpu = [A::OnGpu; N];

    fn declare_tiles(&self, found: &mut impl FnMut(Key)) {
        self.iter().for_each(|access| access.declare_tiles(found));
    }

    unsafe fn lend_on(&'a self, gpu: &'a Gpu<'a>) -> Self::OnGpu {
        // SAFETY: the caller's promise covers every element.
        self.each_ref().map(|access| unsafe { access.lend_on(gpu) })
    }
}

impl<'a, A: LendOnGpu<'a>> LendOnGpu<'a> for Vec<A> {
    type OnGpu = Vec<A::OnGpu>;

    fn declare_tiles(&self, found: &mut impl FnMut(Key)) {
        self.iter().for_each(|access| access.declare_tiles(found));
    }

    unsafe fn lend_on(&'a self, gpu: &'a Gpu<'a>) -> Self::OnGpu {
        // SAFETY: the caller's promise covers every element.
        self.iter().map(|access| unsafe { access.lend_on(gpu) }).collect()
    }
}

/// Implements the trait for a tuple and each of its tails.
macro_rules! tuples {
    () => {
        impl<'a> LendOnGpu<'a> for () {
            type OnGpu = ();

            unsafe fn lend_on(&'a self, _: &'a Gpu<'a>) {}
        }
    };
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<'a, $first: LendOnGpu<'a>, $($rest: LendOnGpu<'a>),*> LendOnGpu<'a> for ($first, $($rest,)*) {
            type OnGpu = ($first::OnGpu, $($rest::OnGpu,)*);

            fn declare_tiles(&self, found: &mut impl FnMut(Key)) {
                let ($first, $($rest,)*) = self;
                $first.declare_tiles(found);
                $($rest.declare_tiles(found);)*
            }

            unsafe fn lend_on(&'a self, gpu: &'a Gpu<'a>) -> Self::OnGpu {
                let ($first, $($rest,)*) = self;
                // SAFETY: the caller's promise covers every field.
                unsafe { ($first.lend_on(gpu), $($rest.lend_on(gpu),)*) }
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H);
