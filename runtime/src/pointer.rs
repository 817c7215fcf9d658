//! What a typed method takes for a pointer.

use crate::{MutPtr, Ptr, Result, StreamRef};
use std::marker::PhantomData;

/// An argument for the pointer `P`, which is a [`Ptr`] or a [`MutPtr`].
///
/// It is anything that converts into `P`, such as a reference to a [`Buffer`](crate::Buffer). With the `cudarc` feature
/// it is also a reference to one of cudarc's slices or views.
pub trait Pointer<P> {
    /// The address, for work on `stream`. The guard must live until that work has been queued.
    #[doc(hidden)]
    fn __pass<'a>(self, stream: StreamRef<'a>) -> Result<(P, Guard<'a>)>
    where
        Self: 'a;
}

/// Tells a slice's owner, when it is dropped, that a stream has used the slice.
#[derive(Default)]
pub struct Guard<'a> {
    #[cfg(feature = "cudarc")]
    pub(crate) _cudarc: Option<::cudarc::driver::SyncOnDrop<'a>>,
    pub(crate) _lifetime: PhantomData<&'a ()>,
}

macro_rules! by_conversion {
    ($($pointer:ident)*) => {$(
        impl<T, A: Into<$pointer<T>>> Pointer<$pointer<T>> for A {
            #[inline]
            fn __pass<'a>(self, _: StreamRef<'a>) -> Result<($pointer<T>, Guard<'a>)> where Self: 'a {
                Ok((self.into(), Guard::default()))
            }
        }
    )*};
}
by_conversion!(Ptr MutPtr);
