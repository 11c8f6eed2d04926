//! The rules for choosing devices.

use std::cmp::Reverse;
use std::fmt;

use crate::{Capability, Device, Error, Selection, Verdict};

enum Rule<'a, D> {
    Automatic,
    Explicit(Vec<usize>),
    Scored(Box<dyn Fn(&D) -> i64 + Send + Sync + 'a>),
}

/// A way to choose among devices of type `D`.
#[must_use]
pub struct Selector<'a, D> {
    rule: Rule<'a, D>,
    required: Vec<Capability>,
    mixes_backends: bool,
    rank: usize,
    size: usize,
}

impl<'a, D: Device> Selector<'a, D> {
    /// Takes the capable GPUs of the backend that has the most of them. If there are none, it
    /// does the same with devices of any sort. It takes no software adapter.
    pub fn automatic() -> Self {
        Self::new(Rule::Automatic)
    }

    /// Takes the devices at these positions, which must be capable and of one backend.
    pub fn explicit(positions: impl IntoIterator<Item = usize>) -> Self {
        Self::new(Rule::Explicit(positions.into_iter().collect()))
    }

    /// Takes all eligible devices of the backend whose scores have the highest sum; a tie goes to
    /// the backend listed first. A device is eligible if it is capable and scores 0 or more.
    /// `score` is called once for each capable device.
    pub fn scored(score: impl Fn(&D) -> i64 + Send + Sync + 'a) -> Self {
        Self::new(Rule::Scored(Box::new(score)))
    }

    fn new(rule: Rule<'a, D>) -> Self {
        Self { rule, required: Capability::USUAL.into(), mixes_backends: false, rank: 0, size: 1 }
    }

    /// Sets what a device needs to be capable, in place of device memory and pinned host memory.
    pub fn require(self, capabilities: impl IntoIterator<Item = Capability>) -> Self {
        Self { required: capabilities.into_iter().collect(), ..self }
    }

    /// Lets the chosen devices be of different backends, for a program that can drive them all.
    pub fn any_backend(self) -> Self {
        Self { mixes_backends: true, ..self }
    }

    /// Keeps only the share of process `rank`, of `size` on this host that all see the same devices.
    ///
    /// Shares are contiguous, and the first ranks get the odd devices. With fewer devices than
    /// processes, rank r gets device r modulo their number, with a warning.
    pub fn among(self, rank: usize, size: usize) -> Self {
        Self { rank, size, ..self }
    }

    /// Chooses from `devices`.
    ///
    /// # Errors
    ///
    /// If there are no devices, none is eligible, an explicit list breaks its rules, or the rank is
    /// not below the size.
    pub fn select(&self, devices: &[D]) -> Result<Selection, Error> {
        if self.rank >= self.size {
            return Err(Error::Rank { rank: self.rank, size: self.size });
        }
        let selection = match &self.rule {
            Rule::Explicit(positions) => self.check_list(devices, positions),
            Rule::Scored(score) => self.best_backend(devices, |device| match score(device) {
                score @ 0.. => Verdict::Scored(score),
                score => Verdict::Excluded(score),
            }),
            Rule::Automatic => {
                let judge = |device: &D, not_gpu| match (device.is_software(), device.is_gpu()) {
                    (true, _) => Verdict::Software,
                    (false, true) => Verdict::Gpu,
                    (false, false) => not_gpu,
                };
                self.best_backend(devices, |device| judge(device, Verdict::NotGpu))
                    .or_else(|_| self.best_backend(devices, |device| judge(device, Verdict::Fallback)))
            }
        };
        Ok(selection?.share(self.rank, self.size))
    }

    fn lacks(&self, device: &D) -> Option<Vec<Capability>> {
        let lacks: Vec<_> = self.required.iter().copied().filter(|&needed| !device.has(needed)).collect();
        (!lacks.is_empty()).then_some(lacks)
    }

    fn check_list(&self, devices: &[D], positions: &[usize]) -> Result<Selection, Error> {
        let &first = positions.first().ok_or(Error::EmptyList)?;
        if devices.is_empty() {
            return Err(Error::NoDevices);
        }
        let mut verdicts = vec![Verdict::NotListed; devices.len()];
        for &position in positions {
            let device =
                devices.get(position).ok_or(Error::UnknownDevice { position, count: devices.len() })?;
            let (name, backend, expected) =
                (device.name().into(), device.backend(), devices[first].backend());
            if verdicts[position].is_chosen() {
                return Err(Error::Repeated { position, name });
            }
            if backend != expected && !self.mixes_backends {
                return Err(Error::MixedBackends {
                    position,
                    name,
                    backend: backend.into(),
                    expected: expected.into(),
                });
            }
            if let Some(lacks) = self.lacks(device) {
                return Err(Error::Incapable { position, name, lacks });
            }
            verdicts[position] = Verdict::Listed;
        }
        Ok(Selection::new(positions.to_vec(), verdicts))
    }

    /// `judge` gives a capable device the verdict that it keeps if its backend wins.
    fn best_backend(&self, devices: &[D], judge: impl Fn(&D) -> Verdict) -> Result<Selection, Error> {
        if devices.is_empty() {
            return Err(Error::NoDevices);
        }
        let mut verdicts: Vec<_> = devices
            .iter()
            .map(|device| self.lacks(device).map_or_else(|| judge(device), Verdict::Lacks))
            .collect();
        let judged = || devices.iter().zip(&verdicts);
        let sum = |backend| {
            let eligible =
                judged().filter(|(device, verdict)| device.backend() == backend && verdict.is_chosen());
            let scores =
                eligible.map(|(_, verdict)| if let Verdict::Scored(score) = *verdict { score } else { 1 });
            scores.map(i128::from).reduce(|a, b| a + b)
        };
        let sums = devices.iter().filter_map(|device| Some((device.backend(), sum(device.backend())?)));
        let Some((winner, _)) = sums.min_by_key(|&(_, sum)| Reverse(sum)) else {
            let reasons =
                judged().map(|(device, verdict)| format!("`{}` {verdict}", device.name())).collect();
            return Err(Error::NoEligibleDevices { reasons });
        };
        for (device, verdict) in devices.iter().zip(&mut verdicts) {
            if verdict.is_chosen() && device.backend() != winner && !self.mixes_backends {
                *verdict = Verdict::OtherBackend(winner.into());
            }
        }
        Ok(Selection::new((0..devices.len()).filter(|&at| verdicts[at].is_chosen()).collect(), verdicts))
    }
}

impl<D: Device> Default for Selector<'_, D> {
    fn default() -> Self {
        Self::automatic()
    }
}

impl<D> fmt::Debug for Selector<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rule: &dyn fmt::Debug = match &self.rule {
            Rule::Automatic => &"automatic",
            Rule::Explicit(positions) => positions,
            Rule::Scored(_) => &"scored",
        };
        let mut fields = f.debug_struct("Selector");
        fields.field("rule", rule).field("required", &self.required);
        fields.field("rank", &self.rank).field("size", &self.size).finish()
    }
}
