use std::time::Duration;

use super::*;

const KIB: usize = 1024;

fn sized(kibibytes: usize) -> Settings {
    Settings { shared: None, size: Some((kibibytes * KIB) as u64) }
}

/// Three results of 100 KiB, of which the second took longest and the last least.
fn fill(checkout: &Checkout) {
    for (key, seconds) in [("a", 5.0), ("b", 9.0), ("c", 1.0)] {
        checkout.succeed(key, &key.repeat(100 * KIB), seconds);
        checkout.displace("out");
    }
}

fn recalled(checkout: &Checkout) -> [bool; 3] {
    ["a", "b", "c"].map(|key| checkout.recall(key).is_some())
}

#[test]
fn what_saves_least_time_per_byte_goes_when_a_run_ends() {
    let mut checkout = Checkout::with(sized(250));
    fill(&checkout);
    assert_eq!(recalled(&checkout), [true; 3]);
    assert_eq!(checkout.cache.close(), [""; 0]);
    assert_eq!(recalled(&checkout), [true, true, false]);
    checkout.reopen(sized(150));
    checkout.cache.close();
    assert_eq!(recalled(&checkout), [false, true, false]);
}

#[test]
fn a_shared_cache_keeps_to_its_size_too() {
    let shared = tempfile::tempdir().unwrap();
    let first = Checkout::with(Settings { shared: Some(shared.path().into()), ..sized(250) });
    fill(&first);
    first.succeed("large", &"x".repeat(300 * KIB), 99.0);
    assert!(first.cache.close()[0].contains("larger than the whole cache"));
    assert_eq!(recalled(&Checkout::sharing(shared.path())), [true, true, false]);
    assert_eq!(stored(shared.path(), "entries").len(), 2);
}

#[test]
fn it_gives_way_to_a_task_that_needs_the_whole_disk_and_keeps_the_entries_of_current_outputs() {
    let checkout = Checkout::new();
    fill(&checkout);
    checkout.succeed("current", "1", 1.0);
    checkout.cache.give_way(u64::MAX);
    assert_eq!(checkout.holdings().files, 0);
    checkout.displace("out");
    assert_eq!(checkout.recall("current").unwrap(), "1");
}

#[test]
fn clearing_goes_by_age_and_a_dry_run_only_counts() {
    let checkout = Checkout::new();
    fill(&checkout);
    let clear = |seconds, dry_run| {
        cache::clear(&Store::local(&checkout.path("cache")), Duration::from_secs(seconds), dry_run).unwrap()
    };
    let all = cache::Holdings { results: 3, files: 3, bytes: 300 * KIB as u64 };
    assert_eq!((clear(86_400, false).files, clear(0, true), checkout.holdings()), (0, all, all));
    assert_eq!(stored(&checkout.path("cache"), "lists").len(), 1);
    assert_eq!((clear(0, false), checkout.holdings().files), (all, 0));
    assert_eq!(stored(&checkout.path("cache"), "lists").len(), 0);
}
