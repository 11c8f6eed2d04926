//! Where a file goes. A mistake here costs space, unless it says [`Destination::Nowhere`].

/// Why a file must get out of the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// It is a temporary file whose readers are done, or `clean` was asked to remove it.
    Unwanted,
    /// Its task has written the same path again.
    Replaced,
    /// It is a declared file output of an attempt that failed.
    Failed,
    /// Anything else: its task, item or value is gone, or it lies in a folder and was not written again.
    Other,
}

/// What is known of a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// The task made it, and its bytes are as the task left them.
    pub is_tasks: bool,
    /// Every file that it was made from still exists, or is a temporary file that can be made again.
    pub has_sources: bool,
}

/// Where a file goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// It is deleted.
    Nowhere,
    /// It is deleted once the cache is over its size.
    Cache,
    /// Only the user deletes it.
    SetAside,
}

/// Decides where a file goes.
pub fn destination(occasion: Occasion, facts: Facts) -> Destination {
    if !facts.is_tasks || !facts.has_sources {
        return Destination::SetAside;
    }
    match occasion {
        Occasion::Unwanted => Destination::Nowhere,
        Occasion::Replaced | Occasion::Failed => Destination::Cache,
        Occasion::Other => Destination::SetAside,
    }
}

impl Facts {
    /// Why a file is set aside, to follow its path.
    pub fn why(self, task: &str) -> String {
        if !self.is_tasks {
            format!("`{task}` is not known to have made it as it is")
        } else if !self.has_sources {
            "a file that it was made from is gone".into()
        } else {
            format!("`{task}` no longer writes it")
        }
    }
}
