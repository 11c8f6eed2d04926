//! Which card a task may start on, if any.
//!
//! This is a pure function of what it is told: readings of the cards, starts and ends, each with its
//! time. It touches no clock, file or driver, so a simulator drives the same code as a run.

mod card;
mod limit;
mod links;
mod profile;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

pub use self::card::Card;
use self::card::Occupant;
pub use self::links::Links;
use self::profile::Success;
pub use self::profile::{Profile, Usage};

/// Once a task that failed in company has succeeded alone, its type books this many times as much.
const RAISE: f64 = 1.25;
/// It is raised from at least this share of the card, since a short task's peak may have gone unseen.
const LEAST_RAISED_SHARE: f64 = 1.0 / 32.0;
/// How often one task is run again at no cost to its retries.
const MOST_FREE_ATTEMPTS: u32 = 3;
/// Other programs may hold this share of a card without keeping off a task that takes all it finds.
const DESKTOP_SHARE: f64 = 0.125;
/// The same for a task that states more memory than is left: drivers keep a little of every card.
const DRIVER_SHARE: f64 = 0.02;
/// A card may be loaded this far if that starts all of a type's waiting tasks, since a last few that ran
/// after the others would leave it nearly empty...
const LOAD_FOR_LAST_TASKS: f64 = 1.5;
/// ...and if sharing pays so well for that type that each has at most this load.
const WELL_SHARED_LOAD: f64 = 1.0 / 3.0;
/// Sums of loads such as three thirds may pass 1 by this much.
const ROUNDING: f64 = 1e-6;

/// A type of task, and a model of card.
pub type ProfileKey = (u64, u64);
/// All that has been learned.
pub type Profiles = BTreeMap<ProfileKey, Profile>;

/// What a task asks of the cards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Want {
    /// As much of one card as its type is seen to need.
    Auto,
    /// A part of one card that it states itself.
    Part {
        /// Its memory.
        bytes: u64,
        /// Its share of the card's slots.
        load: f64,
    },
    /// So many whole cards.
    Whole(u32),
}

/// A task that is ready to start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    /// Any number that no other task has.
    pub task: usize,
    /// Tasks of one type share what is learned.
    pub task_type: u64,
    /// What it asks for.
    pub want: Want,
}

/// A card at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// The bytes that programs can have.
    pub memory: u64,
    /// Those that are in use, by anyone.
    pub used: u64,
    /// The share of the last moments in which it ran a kernel.
    pub busy: Option<f64>,
    /// Whether it is in exclusive-process mode.
    pub takes_one_process: bool,
    /// Whether another program is that one process.
    pub is_taken: bool,
    /// For each process that is known to be a task's: that task, and the process's bytes.
    pub by_task: Vec<(usize, u64)>,
}

/// What a task's end leads to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// What it did on its cards.
    pub usage: Usage,
    /// Whether it may have failed for sharing, and is owed another attempt with a card to itself.
    pub is_owed_attempt: bool,
}

/// What a task would take of one card.
#[derive(Clone, Copy, Debug)]
struct Claim {
    bytes: u64,
    load: f64,
    /// Whether it starts only on a card with no other task.
    starts_alone: bool,
    /// Whether it also keeps it so until it ends.
    is_sole: bool,
}

/// A task that failed in company.
#[derive(Clone, Copy, Debug, Default)]
struct SharedFailure {
    attempts: u32,
    /// Its type's peak when it failed, or 0 if only other programs were in its way.
    peak: u64,
}

/// The task that has waited longest. Cards are kept for it, so that smaller ones do not starve it.
#[derive(Clone, Debug)]
struct Head {
    task: usize,
    /// How many cards it wants.
    count: usize,
    /// Whether a task has ended since it became the head. Until then, others may fill the cards.
    is_passed_over: bool,
    was_refused: bool,
    /// Those that are kept for it once it has been passed over.
    cards: Vec<usize>,
}

/// The cards of one run.
#[derive(Clone, Debug)]
pub struct Packer {
    cards: Vec<Card>,
    links: Links,
    profiles: Profiles,
    /// Each profile's booking and limit, which are asked for far more often than they change.
    terms: FxHashMap<ProfileKey, (u64, u32)>,
    shared_failures: FxHashMap<usize, SharedFailure>,
    head: Option<Head>,
    /// What has found no card in this round, and so need not be looked at again: a type, its want,
    /// and a hash of the set of cards that were open.
    refused: Vec<(u64, Want, u64)>,
    /// How many tasks of each type have found no card in this round, and how many that did in the last are left.
    waiting: FxHashMap<u64, u32>,
    last_waiting: FxHashMap<u64, u32>,
    /// Set if the run is inside a task, which may itself be what holds its cards.
    allowance: Option<u64>,
}

impl Packer {
    /// Empty cards, and what earlier runs have learned.
    pub fn new(cards: Vec<Card>, links: Links, profiles: Profiles) -> Self {
        let keys = Vec::from_iter(profiles.keys().copied());
        let mut packer = Self {
            cards,
            links,
            profiles,
            terms: FxHashMap::default(),
            shared_failures: FxHashMap::default(),
            head: None,
            refused: Vec::new(),
            waiting: FxHashMap::default(),
            last_waiting: FxHashMap::default(),
            allowance: None,
        };
        for key in keys {
            packer.review(key);
        }
        packer
    }

    /// Keeps a run inside a task to the bytes that the task has booked on each card. An empty card
    /// then takes any task, whatever other programs hold.
    pub fn confine(&mut self, bytes: u64) {
        self.allowance = Some(bytes);
    }

    /// Adds a card, after the others.
    pub fn add_card(&mut self, card: Card) {
        self.cards.push(card);
    }

    /// All that has been learned.
    pub fn profiles(&self) -> &Profiles {
        &self.profiles
    }

    /// The bytes of a card that other programs hold.
    pub fn foreign(&self, card: usize) -> u64 {
        self.cards[card].foreign
    }

    /// Takes in a reading of a card, or the failure to get one.
    pub fn observe(&mut self, card: usize, reading: Option<&Reading>, now: f64) {
        match reading {
            Some(reading) => self.cards[card].observe(reading, &mut self.profiles, now),
            None => self.cards[card].forget_readings(),
        }
        let mut keys = Vec::from_iter(self.cards[card].occupants.iter().map(|occupant| occupant.profile));
        keys.dedup();
        keys.into_iter().for_each(|key| self.review(key));
        self.rebook(card, now);
    }

    fn review(&mut self, key: ProfileKey) {
        if let Some(profile) = self.profiles.get(&key)
            && let Some(bytes) = profile.booking()
        {
            self.terms.insert(key, (bytes, profile.limit()));
        }
    }

    /// Brings the bookings on a card into line with what is known now.
    fn rebook(&mut self, at: usize, now: f64) {
        self.cards[at].advance(now);
        for index in 0..self.cards[at].occupants.len() {
            let Occupant { task, profile: (task_type, _), want, .. } = self.cards[at].occupants[index];
            let claim = self.claim(&Candidate { task, task_type, want }, &self.cards[at]);
            let occupant = &mut self.cards[at].occupants[index];
            occupant.booked = claim.bytes;
            occupant.load = claim.load;
        }
    }

    fn claim(&self, candidate: &Candidate, card: &Card) -> Claim {
        let whole = Claim { bytes: card.memory, load: 1.0, starts_alone: true, is_sole: true };
        match (candidate.want, self.terms.get(&(candidate.task_type, card.model))) {
            _ if self.shared_failures.contains_key(&candidate.task) => whole,
            (Want::Whole(_), _) => whole,
            (Want::Part { bytes, load }, _) => Claim { bytes, load, starts_alone: false, is_sole: false },
            (Want::Auto, _) if !card.is_measured => whole,
            (Want::Auto, None) => Claim { is_sole: false, ..whole },
            (Want::Auto, Some(&(bytes, _))) if bytes > card.memory / 2 => whole,
            (Want::Auto, Some(&(bytes, limit))) => {
                Claim { bytes, load: 1.0 / f64::from(limit), starts_alone: false, is_sole: false }
            }
        }
    }

    /// Whether a task could not start on a card even if no task of this run were there.
    pub fn is_kept_off(&self, candidate: &Candidate, card: usize) -> bool {
        let card = &self.cards[card];
        let claim = self.claim(candidate, card);
        let free = card.memory.saturating_sub(card.foreign);
        let others_hold = |share: f64| card.foreign as f64 > card.memory as f64 * share;
        let peak = || self.profiles.get(&(candidate.task_type, card.model))?.peak();
        match candidate.want {
            _ if self.allowance.is_some() => false,
            _ if card.is_taken => true,
            Want::Part { bytes, .. } => bytes > free && others_hold(DRIVER_SHARE),
            _ if !claim.starts_alone => claim.bytes > free,
            Want::Auto => others_hold(0.5) || (peak() > Some(free) && others_hold(DESKTOP_SHARE)),
            Want::Whole(_) => others_hold(0.5),
        }
    }

    fn fits(&self, candidate: &Candidate, at: usize) -> bool {
        let card = &self.cards[at];
        let claim = self.claim(candidate, card);
        card.occupants.is_empty()
            || (!claim.starts_alone
                && !card.takes_one_process
                && card.occupants.iter().all(|occupant| !occupant.is_sole)
                && claim.bytes <= card.room(self.allowance)
                && card.load() + claim.load <= self.most_load(candidate, claim, card) + ROUNDING)
    }

    fn most_load(&self, candidate: &Candidate, claim: Claim, card: &Card) -> f64 {
        let in_use = self.cards.iter().filter(|card| !card.occupants.is_empty());
        let spare: f64 = in_use.map(|card| (LOAD_FOR_LAST_TASKS - card.load()).max(0.0)).sum();
        let all_would_start = |&count: &u32| count > 0 && f64::from(count) * claim.load <= spare + ROUNDING;
        let is_among_the_last = candidate.want == Want::Auto
            && claim.load <= WELL_SHARED_LOAD
            // Until one has ended, its memory may yet grow.
            && self.profiles.get(&(candidate.task_type, card.model)).is_some_and(|it| it.usages().next().is_some())
            && self.last_waiting.get(&candidate.task_type).is_some_and(all_would_start);
        if is_among_the_last { LOAD_FOR_LAST_TASKS } else { 1.0 }
    }

    /// The cards that a task may start on now: the least loaded of those that are `open`, and of
    /// equals the first. Tasks are to be offered in the order in which they should start.
    pub fn place(&mut self, candidate: &Candidate, open: &[usize]) -> Option<Vec<usize>> {
        let cards = self.find_cards(candidate, open);
        if cards.is_none() {
            *self.waiting.entry(candidate.task_type).or_default() += 1;
        }
        cards
    }

    fn find_cards(&mut self, candidate: &Candidate, open: &[usize]) -> Option<Vec<usize>> {
        let is_special = self.shared_failures.contains_key(&candidate.task)
            || self.head.as_ref().is_some_and(|head| head.task == candidate.task);
        let hashes = open.iter().map(|card| xxhash_rust::xxh3::xxh3_64(&card.to_le_bytes()));
        let question = (candidate.task_type, candidate.want, hashes.fold(0, u64::wrapping_add));
        if !is_special && self.refused.contains(&question) {
            return None;
        }
        let count = if let Want::Whole(count) = candidate.want { count as usize } else { 1 };
        let kept = self
            .head
            .iter()
            .filter(|head| head.is_passed_over && head.task != candidate.task)
            .flat_map(|head| &head.cards);
        let is_usable = |card: &usize| !self.is_kept_off(candidate, *card) && kept.clone().all(|c| c != card);
        let mut usable = Vec::from_iter(open.iter().copied().filter(is_usable));
        usable.sort_by(|&a, &b| self.cards[a].load().total_cmp(&self.cards[b].load()));
        let fitting = Vec::from_iter(usable.iter().copied().filter(|&card| self.fits(candidate, card)));
        let cards = self.links.best(&fitting, count);
        if cards.is_none() && usable.len() >= count && !self.awaits_its_first(candidate) {
            self.keep_cards_for(candidate.task, &usable[..count]);
        }
        if cards.is_none() && !is_special {
            self.refused.push(question);
        }
        cards
    }

    /// Whether a task waits only to learn from one of its type that is running.
    fn awaits_its_first(&self, candidate: &Candidate) -> bool {
        self.cards.iter().flat_map(|card| &card.occupants).any(|occupant| {
            !occupant.is_sole
                && occupant.profile.0 == candidate.task_type
                && !self.terms.contains_key(&occupant.profile)
        }) && candidate.want == Want::Auto
    }

    fn keep_cards_for(&mut self, task: usize, least_loaded: &[usize]) {
        let count = least_loaded.len();
        // A wide task keeps cards at once only if no task ahead of it waits. Those may fill the cards first.
        let is_passed_over = count > 1 && self.waiting.is_empty();
        let new = Head { task, count, is_passed_over, was_refused: true, cards: Vec::new() };
        // A task for several cards would never find them all empty by chance, so it does not wait its turn.
        self.head.take_if(|head| count > 1 && head.count == 1);
        let head = self.head.get_or_insert(new);
        if head.task == task {
            head.was_refused = true;
            head.cards = least_loaded.into();
        }
    }

    /// Notes that every ready task has been offered. Nothing is kept for one that no longer was.
    pub fn end_round(&mut self) {
        self.refused.clear();
        self.last_waiting = std::mem::take(&mut self.waiting);
        self.head.take_if(|head| !std::mem::take(&mut head.was_refused));
    }

    /// Puts a task on the cards that [`place`](Self::place) has just given it.
    pub fn start(&mut self, candidate: &Candidate, cards: &[usize], now: f64) {
        self.head.take_if(|head| head.task == candidate.task);
        self.last_waiting.entry(candidate.task_type).and_modify(|count| *count = count.saturating_sub(1));
        for &at in cards {
            let is_sole = self.claim(candidate, &self.cards[at]).is_sole;
            let profile = (candidate.task_type, self.cards[at].model);
            self.cards[at].admit(candidate.task, profile, candidate.want, is_sole, now);
            self.rebook(at, now);
        }
    }

    /// A running task's places: each card, the bytes that it has booked there, and those it holds.
    pub fn bookings(&self, task: usize) -> impl Iterator<Item = (usize, u64, u64)> {
        self.cards.iter().enumerate().filter_map(move |(at, card)| {
            let occupant = card.occupants.iter().find(|occupant| occupant.task == task)?;
            Some((at, occupant.booked, occupant.holds))
        })
    }

    /// Takes a task off its cards, and learns from it. It is `None` if the task was on none.
    pub fn end(&mut self, task: usize, succeeded: bool, now: f64) -> Option<Outcome> {
        let mut places = Vec::new();
        for card in &mut self.cards {
            card.advance(now);
            let is_measured = card.is_measured;
            let memory = card.memory;
            let leaving = card.occupants.extract_if(.., |occupant| occupant.task == task);
            places.extend(leaving.map(|occupant| (occupant, is_measured, memory)));
        }
        let (occupant, is_measured, memory) =
            places.into_iter().max_by_key(|(occupant, ..)| occupant.usage(now).peak)?;
        if let Some(head) = &mut self.head {
            head.is_passed_over = true;
        }
        let usage = occupant.usage(now);
        if !succeeded {
            return Some(Outcome { usage, is_owed_attempt: self.note_failure(&occupant, memory) });
        }
        let raised = self.shared_failures.remove(&task).map_or(0.0, |failure| failure.peak as f64 * RAISE);
        if is_measured {
            let profile = self.profiles.entry(occupant.profile).or_default();
            // Its own peak may have gone unseen, or come after others joined it.
            let seen = if profile.is_traceable { usage.peak } else { usage.peak.max(profile.live_peak) };
            profile.add(Success { usage, needed: seen.unwrap_or(0).max(raised as u64) });
            self.review(occupant.profile);
            (0..self.cards.len()).for_each(|card| self.rebook(card, now));
        }
        Some(Outcome { usage, is_owed_attempt: false })
    }

    /// Tells whether the task, on a card of so many bytes, is owed an attempt.
    fn note_failure(&mut self, occupant: &Occupant, memory: u64) -> bool {
        if !(occupant.was_at_risk || (occupant.was_intruded_on && occupant.want == Want::Auto)) {
            return false;
        }
        let peak = self.profiles.get(&occupant.profile).and_then(Profile::peak);
        let failure = self.shared_failures.entry(occupant.task).or_default();
        if occupant.was_at_risk {
            failure.peak = peak.unwrap_or(0).max((memory as f64 * LEAST_RAISED_SHARE) as u64);
        }
        failure.attempts += 1;
        failure.attempts <= MOST_FREE_ATTEMPTS
    }
}

#[cfg(test)]
mod tests;
