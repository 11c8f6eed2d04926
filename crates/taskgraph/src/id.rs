use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// The id at this position, counting from 0.
            ///
            /// # Panics
            /// If `index` needs more than 32 bits.
            #[inline]
            pub const fn new(index: usize) -> Self {
                assert!(index <= u32::MAX as usize, "ids have 32 bits");
                Self(index as u32)
            }

            /// The position, counting from 0.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

id! {
    /// A task's position in its graph.
    TaskId
}

id! {
    /// A device's position in its machine.
    DeviceId
}

id! {
    /// A named limit's position in its graph.
    ResourceId
}

id! {
    /// A task's position in a table that only grows, such as a running pipeline's. Each [`Problem`](crate::Problem)
    /// that is made from part of the table gives the task another [`TaskId`], but this never changes.
    TaskIndex
}
