/// Why a graph and a machine do not make a [`Problem`](crate::Problem).
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// Tasks wait for each other. `names` has the first few of the `length` tasks along the cycle.
    #[error("these tasks wait for each other: {}", cycle(names, *length))]
    #[non_exhaustive]
    Cycle { names: Vec<String>, length: usize },
    /// A task's name is taken.
    #[error("two tasks are called `{name}`")]
    #[non_exhaustive]
    DuplicateTask { name: String },
    /// A device's name is taken.
    #[error("two devices are called `{name}`")]
    #[non_exhaustive]
    DuplicateDevice { name: String },
    /// One direction between two devices has two links.
    #[error("the link from `{from}` to `{to}` is listed twice")]
    #[non_exhaustive]
    DuplicateLink { from: String, to: String },
    /// An edge names a task that the graph lacks.
    #[error("{place} names `{name}`, and no task is called that")]
    #[non_exhaustive]
    UnknownTask { name: String, place: String },
    /// A link or a host names a device that the machine lacks.
    #[error("{place} names `{name}`, and no device is called that")]
    #[non_exhaustive]
    UnknownDevice { name: String, place: String },
    /// A task holds a resource that the graph lacks.
    #[error("task `{task}` holds `{name}`, and no resource is called that")]
    #[non_exhaustive]
    UnknownResource { task: String, name: String },
    /// A task holds more of a resource than there is.
    #[error("task `{task}` holds {held} units of `{name}`, which has {units}")]
    #[non_exhaustive]
    TooFewUnits { task: String, name: String, held: u32, units: u32 },
    /// A range of cores is empty, or starts at 0.
    #[error("task `{task}` asks for {min} to {max} cores; a range starts at 1 or more, and cannot fall")]
    #[non_exhaustive]
    CoreRange { task: String, min: u32, max: u32 },
    /// A share is more than the whole.
    #[error("{place} is {value}, and cannot be above 1")]
    #[non_exhaustive]
    AboveOne { place: String, value: f64 },
    /// A device is its own host, or linked to itself.
    #[error("device `{name}` is {relation} itself")]
    #[non_exhaustive]
    SelfReference { name: String, relation: &'static str },
    /// A number is below zero.
    #[error("{place} is {value}, and cannot be negative")]
    #[non_exhaustive]
    Negative { place: String, value: f64 },
    /// A number is infinite or NaN.
    #[error("{place} is {value}, and must be a finite number")]
    #[non_exhaustive]
    NotFinite { place: String, value: f64 },
    /// A speed, a bandwidth or a device's core count is zero.
    #[error("{place} is 0, and must be above zero")]
    #[non_exhaustive]
    Zero { place: String },
    /// [`TaskBuilder::costs`](crate::TaskBuilder::costs) did not get one cost per device.
    #[error("task `{task}` lists {costs} costs, and the machine has {devices} devices")]
    #[non_exhaustive]
    CostCount { task: String, costs: usize, devices: usize },
    /// The machine is empty.
    #[error("the machine has no devices")]
    NoDevices,
    /// No device can run a task, even when idle.
    #[error("task `{task}` fits on no device: {reason}")]
    #[non_exhaustive]
    NoDeviceFits { task: String, reason: String },
    /// One of the [`limits`](crate::limits) is passed.
    #[error("{count} {what} are more than the limit of {limit}")]
    #[non_exhaustive]
    TooMany { what: &'static str, count: usize, limit: usize },
    /// Sums of the problem's times would not be finite.
    #[error("the costs and transfer times add up to more than 1e290 seconds; check their units")]
    Overflow,
}

fn cycle(names: &[String], length: usize) -> String {
    let mut steps: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    let first = steps.first().cloned();
    if length > names.len() {
        steps.push(format!("({} more)", length - names.len()));
    }
    steps.extend(first);
    steps.join(" -> ")
}

/// Accepts finite numbers from zero up.
pub(crate) fn amount(value: f64, place: impl FnOnce() -> String) -> Result<(), Error> {
    if !value.is_finite() {
        Err(Error::NotFinite { place: place(), value })
    } else if value < 0.0 {
        Err(Error::Negative { place: place(), value })
    } else {
        Ok(())
    }
}

/// Accepts finite numbers above zero.
pub(crate) fn positive(value: f64, place: impl FnOnce() -> String) -> Result<(), Error> {
    if value == 0.0 { Err(Error::Zero { place: place() }) } else { amount(value, place) }
}
