//! A new group's first call, in which each rank says where it is and which trees it expects.

use bytemuck::{cast_slice, cast_slice_mut};
use topo::CpuSet;

use crate::protocol::{Broken, CacheShare, Endpoint, Kind, Signature};
use crate::routes::TreeSettings;
use crate::segment::Segment;
use crate::{Error, Level, Location, Shape, algorithms};

/// A rank's entry is these three, each an array of words, and then its share of the cache.
const SETTINGS: usize = 3 + Level::ALL.len();
const LOCATION: usize = Level::ALL.len();
/// CPU ids wrap round in the mask, which at worst makes a rank yield when it could spin.
const MASK: usize = 32;

/// Returns every rank's location, and tells the endpoint whether it, and the group, have CPUs enough,
/// and the least share of a cache.
pub(super) fn exchange_locations(
    endpoint: &mut Endpoint<Segment>,
    trees: &TreeSettings,
    location: Location,
    cpus: &CpuSet,
    cache_share: CacheShare,
) -> Result<Vec<Location>, Error> {
    let mut mask = [0; MASK];
    cpus.iter().for_each(|cpu| mask[cpu.0 as usize / 64 % MASK] |= 1 << (cpu.0 % 64));
    let ids = Level::ALL.map(|level| location.id(level).map_or(u64::MAX, u64::from));
    let own = [&encode(trees)[..], &ids, &mask, &[cache_share.0 as u64]].concat();

    let mut all = vec![0; own.len() * endpoint.size()];
    let call = Signature::new::<u64>(Kind::Allgather, own.len());
    endpoint
        .call(call, |at| algorithms::allgather(at, Some(cast_slice(&own)), cast_slice_mut(&mut all)))
        .map_err(|Broken| endpoint.memory.error())?;
    let entries = || all.chunks_exact(own.len());

    if let Some(rank) = entries().position(|entry| entry[..SETTINGS] != all[..SETTINGS]) {
        return Err(Error::Mismatch {
            details: format!("ranks 0 and {rank} set different levels or shapes"),
        });
    }
    let masks = || entries().map(|entry| &entry[SETTINGS + LOCATION..][..MASK]);
    let shares_a_cpu = |theirs: &&[u64]| theirs.iter().zip(mask).any(|(a, b)| a & b != 0);
    endpoint.set_crowded(masks().filter(shares_a_cpu).count() > cpus.len());
    let union = (0..MASK).map(|word| masks().fold(0, |all, theirs| all | theirs[word]));
    let group_cpus: u32 = union.map(u64::count_ones).sum();
    if group_cpus as usize >= endpoint.size() {
        endpoint.shorten_ring_for_long_calls();
    }
    let shares = entries().map(|entry| CacheShare(entry[SETTINGS + LOCATION + MASK] as usize));
    endpoint.cache_share = shares.fold(cache_share, CacheShare::min);
    Ok(entries().map(|entry| decode(&entry[SETTINGS..][..LOCATION])).collect())
}

fn encode(trees: &TreeSettings) -> [u64; SETTINGS] {
    let shapes = [trees.broadcast, trees.short_reduce, trees.long_reduce].map(|shape| match shape {
        Shape::KAry(radix) => u64::from(radix),
        Shape::KNomial(radix) => u64::from(radix) << 32,
    });
    let mut words = shapes.into_iter().chain(trees.levels.iter().map(|&level| level as u64 + 1));
    std::array::from_fn(|_| words.next().unwrap_or(0))
}

fn decode(ids: &[u64]) -> Location {
    Level::ALL.into_iter().zip(ids).fold(Location::unbound(), |location, (level, &id)| {
        u32::try_from(id).map_or(location, |id| location.with(level, id))
    })
}
