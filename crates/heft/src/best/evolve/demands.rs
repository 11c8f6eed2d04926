//! All that tasks compete for, as small whole numbers that one subtraction compares.

use std::ops::{BitAnd, Sub};

use taskgraph::{DeviceId, Problem};

/// The most units of one resource. The bit above is set in what is free, and is lost if more is taken than that.
const MOST_UNITS: f64 = 32_767.0;

/// A word with 16 bits for each of several resources.
pub(super) trait Amounts:
    Copy + Eq + Send + Sync + Sub<Output = Self> + BitAnd<Output = Self>
{
    const RESOURCES: usize;
    const TOP_BITS: Self;

    fn truncated(bits: u128) -> Self;

    /// Whether there is this much free of every resource.
    #[inline]
    fn covers(self, demand: Self) -> bool {
        (self - demand) & Self::TOP_BITS == Self::TOP_BITS
    }
}

impl Amounts for u64 {
    const RESOURCES: usize = 4;
    const TOP_BITS: Self = 0x8000_8000_8000_8000;

    fn truncated(bits: u128) -> Self {
        bits as Self
    }
}

impl Amounts for u128 {
    const RESOURCES: usize = 8;
    const TOP_BITS: Self = 0x8000_8000_8000_8000_8000_8000_8000_8000;

    fn truncated(bits: u128) -> Self {
        bits
    }
}

#[derive(Debug)]
pub(super) struct Demands {
    /// How many resources could run out.
    pub resources: usize,
    /// What is free on an idle machine.
    pub idle: u128,
    pub of_task: Vec<u128>,
}

impl Demands {
    /// For tasks on these devices. `None` if too many resources could run out.
    pub fn new(problem: &Problem, devices: &[DeviceId]) -> Option<Self> {
        // Each device's cores and memory, and then the named limits: how much there is, and who holds how much.
        let rooms =
            problem.machine().devices().iter().flat_map(|device| [device.cores().into(), device.memory()]);
        let mut rooms: Vec<f64> = rooms.collect();
        let first_limit = rooms.len();
        rooms.extend(problem.resources().map(|limit| f64::from(problem.resource_units(limit))));
        let mut holders = vec![Vec::new(); rooms.len()];
        for (task, &device) in problem.tasks().zip(devices) {
            let needs = problem.needs(task, device);
            let mut hold = |resource: usize, amount: f64| holders[resource].push((task.index(), amount));
            hold(2 * device.index(), needs.cores.into());
            hold(2 * device.index() + 1, needs.memory);
            rooms[2 * device.index() + 1] -= needs.resident;
            if let Some(host) = problem.host(device) {
                hold(2 * host.index(), needs.host_cores.into());
                hold(2 * host.index() + 1, needs.host_memory);
            }
            for &(limit, units) in problem.holdings(task) {
                hold(first_limit + limit.index(), units.into());
            }
        }

        let mut demands = Self { resources: 0, idle: u128::TOP_BITS, of_task: vec![0; devices.len()] };
        for (room, holders) in rooms.into_iter().zip(holders) {
            let amounts = holders.iter().map(|&(_, amount)| amount);
            if amounts.clone().sum::<f64>() <= room.max(0.0) {
                continue;
            }
            if demands.resources == u128::RESOURCES {
                return None;
            }
            // Amounts without a large common divisor are rounded up, so what fits here fits on the machine.
            let unit = amounts.fold(0.0, common_divisor).max(room / MOST_UNITS);
            let (units, shift) = ((room / unit).clamp(0.0, MOST_UNITS).floor(), 16 * demands.resources);
            demands.idle |= (units as u128) << shift;
            for (task, amount) in holders {
                demands.of_task[task] |= ((amount / unit).ceil().min(units) as u128) << shift;
            }
            demands.resources += 1;
        }
        Some(demands)
    }
}

fn common_divisor(mut a: f64, mut b: f64) -> f64 {
    while b > 0.0 {
        (a, b) = (b, a % b);
    }
    a
}
