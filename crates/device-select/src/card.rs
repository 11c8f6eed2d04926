//! Cards that several backends reach, and which of those drives one.

use std::cmp::Reverse;

use crate::{Backend, Capability, Device};

/// One piece of hardware, under each backend that lists it. As a [`Device`], it is its first listing.
#[derive(Clone, Debug)]
pub struct Card<D> {
    listings: Vec<D>,
}

/// Joins the devices that different backends list at one PCI address, and keeps their order.
///
/// Where a device has no address, an equal name will do. Devices of one backend stay apart, as the slices of a card do.
///
/// ```
/// use device_select::{Description, Device, cards};
///
/// let at = |name, backend, address| Description::gpu(name, backend).with_address(address);
/// let cards = cards([at("H100", "cuda", "0000:34:00.0"), at("Arc", "wgpu", "0000:03:00.0"), at("H100", "wgpu", "0000:34:00.0")]);
/// assert_eq!(cards.len(), 2);
/// assert!(cards[0].supports("cuda") && cards[0].supports("wgpu"));
/// ```
pub fn cards<D: Device>(devices: impl IntoIterator<Item = D>) -> Vec<Card<D>> {
    let mut cards: Vec<Card<D>> = Vec::new();
    for device in devices {
        let is_same = |card: &Card<D>| match (card.address(), device.address()) {
            (Some(known), Some(new)) => known.eq_ignore_ascii_case(new),
            _ => card.name() == device.name(),
        };
        match cards.iter_mut().find(|card| is_same(card) && !card.supports(device.backend())) {
            Some(card) => card.listings.push(device),
            None => cards.push(Card { listings: vec![device] }),
        }
    }
    cards
}

impl<D> Card<D> {
    /// The card as each backend lists it.
    pub fn listings(&self) -> &[D] {
        &self.listings
    }
}

impl<D: Device> Device for Card<D> {
    fn name(&self) -> &str {
        self.listings[0].name()
    }

    fn backend(&self) -> &str {
        self.listings[0].backend()
    }

    fn is_gpu(&self) -> bool {
        self.listings[0].is_gpu()
    }

    /// A card that its first backend closes to computing is not entered by another.
    fn has(&self, capability: Capability) -> bool {
        self.listings[0].has(capability)
    }

    fn supports(&self, backend: &str) -> bool {
        self.listings.iter().any(|listing| listing.supports(backend))
    }

    fn address(&self) -> Option<&str> {
        self.listings[0].address()
    }

    fn is_software(&self) -> bool {
        self.listings[0].is_software()
    }
}

/// What a program has written for one backend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bodies {
    /// How many tasks have a body for it.
    pub all: usize,
    /// How many of those cannot run on a CPU.
    pub gpu_only: usize,
}

/// Which backend drives a card for one program.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Driving {
    /// `None` if the card is of no use to the program.
    pub backend: Option<Backend>,
    /// The reason, in words.
    pub why: String,
}

impl Driving {
    /// Of the backends that reach a card, picks the one of highest priority for which the program has bodies.
    /// One that can run more of the tasks that need a GPU comes first.
    ///
    /// ```
    /// use device_select::{Backend, Bodies, Driving};
    ///
    /// let driving = Driving::choose(&[(Backend::CUDA, Bodies::default()), (Backend::WGPU, Bodies { all: 3, gpu_only: 0 })]);
    /// assert_eq!(driving.backend, Some(Backend::WGPU));
    /// assert_eq!(driving.why, "no task has a body for cuda");
    /// ```
    pub fn choose(reaching: &[(Backend, Bodies)]) -> Self {
        let mut ranked = reaching.to_vec();
        ranked.sort_by_key(|(backend, _)| Reverse(backend.priority()));
        let usable = ranked.iter().filter(|(_, bodies)| bodies.all > 0);
        let chosen = usable.min_by_key(|(_, bodies)| Reverse(bodies.gpu_only)).map(|&(backend, _)| backend);
        let why = match (&ranked[..], chosen) {
            ([], _) => "no backend that reaches it works".into(),
            (_, None) => {
                let names: Vec<_> = ranked.iter().map(|(backend, _)| backend.name()).collect();
                format!("no task has a body for {}", names.join(" or "))
            }
            ([_], _) => "no other backend reaches it".into(),
            ([(best, _), ..], Some(chosen)) if *best == chosen => {
                "it is the best backend for this card".into()
            }
            ([(best, Bodies { all: 0, .. }), ..], _) => format!("no task has a body for {}", best.name()),
            ([(best, _), ..], _) => {
                format!("fewer of the tasks that need a GPU have a body for {}", best.name())
            }
        };
        Self { backend: chosen, why }
    }
}
