//! Damage, kills, full disks and other writers: each leaves a miss at worst, and the cache usable.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::*;

const KEYS: usize = 6;

/// The right result for a key.
fn result(key: usize) -> String {
    key.to_string().repeat(1 + key * 20_000)
}

/// What a run does for one task. Whatever is restored must be right.
fn restore_or_run(checkout: &Checkout, key: usize) {
    match checkout.recall(&key.to_string()) {
        Some(text) => assert!(text == result(key), "a wrong file for {key}"),
        None => {
            checkout.succeed(&key.to_string(), &result(key), 1.0);
            checkout.displace("out");
        }
    }
}

/// After each task has been restored or run once more, all can be restored here.
#[track_caller]
fn assert_usable(checkout: &Checkout) {
    (0..KEYS).for_each(|key| restore_or_run(checkout, key));
    for key in 0..KEYS {
        assert!(checkout.recall(&key.to_string()) == Some(result(key)), "{key} is not restored");
    }
}

fn damage(path: &Path, random: &mut fastrand::Rng) {
    let mut bytes = fs::read(path).unwrap_or_default();
    let at = random.usize(..bytes.len().max(1));
    match random.u32(0..4) {
        0 => return fs::remove_file(path).unwrap(),
        1 => bytes.truncate(at),
        2 => bytes.fill(0),
        _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1),
    }
    fs::write(path, bytes).unwrap();
}

#[test]
fn damage_anywhere_is_a_miss_and_the_next_success_mends_it() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let shared = tempfile::tempdir().unwrap();
        let mut first = Checkout::sharing(shared.path());
        assert_usable(&first);
        for path in [stored(shared.path(), ""), stored(&first.path("cache"), "")].concat() {
            if random.u32(0..3) == 0 {
                damage(&path, &mut random);
            }
        }
        first.reopen(Settings::default());
        assert_usable(&first);
        assert_eq!(first.cache.close(), [""; 0]);
        // A damaged entry may hide a damaged file from the first reader.
        (0..2).for_each(|_| assert_usable(&Checkout::sharing(shared.path())));
        let third = Checkout::sharing(shared.path());
        assert!((0..KEYS).all(|key| third.recall(&key.to_string()) == Some(result(key))), "seed {seed}");
    }
}

#[test]
fn an_entry_that_is_torn_anywhere_hides_no_later_one() {
    let mut checkout = Checkout::new();
    checkout.succeed("k", "1", 1.0);
    checkout.displace("out");
    let log = &stored(&checkout.path("cache"), "entries")[0];
    let whole = fs::read(log).unwrap();
    for length in 0..whole.len() {
        fs::write(log, [&whole[..length], &whole].concat()).unwrap();
        checkout.reopen(Settings::default());
        assert_eq!(checkout.recall("k").unwrap(), "1");
    }
}

#[test]
fn a_pipe_or_a_link_in_place_of_a_stored_file_is_a_miss() {
    for part in ["objects", "entries"] {
        let shared = tempfile::tempdir().unwrap();
        let first = Checkout::sharing(shared.path());
        first.succeed("k", "1", 1.0);
        let path = &stored(shared.path(), part)[0];
        fs::rename(path, first.path("moved")).unwrap();
        std::os::unix::fs::symlink(first.path("moved"), path).unwrap();
        assert_eq!(Checkout::sharing(shared.path()).recall("k"), None);
        fs::remove_file(path).unwrap();
        nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRWXU).unwrap();
        assert_eq!(Checkout::sharing(shared.path()).recall("k"), None);
    }
}

/// Runs, restores and evicts at random.
fn churn(checkout: &Checkout, seed: u64, steps: usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..steps {
        restore_or_run(checkout, random.usize(..KEYS));
        checkout.cache.close();
    }
}

fn small(shared: &Path) -> Settings {
    Settings { shared: Some(shared.into()), size: Some(200_000) }
}

#[test]
fn writers_that_evict_each_other_s_files_get_no_wrong_one() {
    let shared = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for seed in 0..3 {
            let checkout = Checkout::with(small(shared.path()));
            scope.spawn(move || churn(&checkout, seed, 100));
        }
    });
    assert_usable(&Checkout::sharing(shared.path()));
}

#[test]
fn two_writers_of_one_local_cache_lose_no_entry() {
    let checkout = Checkout::new();
    let open = || Cache::new(checkout.folder.path(), &checkout.path("cache"), &Settings::default());
    std::thread::scope(|scope| {
        for writer in 0..2 {
            let cache = open();
            scope.spawn(move || {
                (0..500)
                    .for_each(|n| cache.record(entry(&(2 * n + writer).to_string(), vec![file("out", "")])));
                assert_eq!(cache.close(), [""; 0]);
            });
        }
    });
    let reader = open();
    assert!((0..1000).all(|n| reader.look_up(hash(&n.to_string()), &["out"]).count() == 1));
}

/// This test program, to run one test with a folder in `CACHE_TEST_FOLDER`.
fn again(prefix: &[&str], test: &str, folder: &Path) -> Command {
    let mut command = Command::new("env");
    command.args(prefix).arg(std::env::current_exe().unwrap());
    command.args(["--exact", "--include-ignored", "--nocapture", &format!("accidents::{test}")]);
    command.env("CACHE_TEST_FOLDER", folder).stdout(Stdio::null());
    command
}

#[test]
fn a_kill_at_any_moment_leaves_both_caches_usable() {
    let open = |folder: &Path, settings| {
        let mut checkout = Checkout::inside(folder, Settings::default());
        checkout.cache = Cache::new(checkout.folder.path(), &folder.join("local"), &settings);
        checkout
    };
    if let Some(folder) = std::env::var_os("CACHE_TEST_FOLDER").map(PathBuf::from) {
        let checkout = open(&folder, small(&folder.join("shared")));
        eprintln!("ready");
        return churn(&checkout, std::process::id().into(), 10_000);
    }
    let folder = tempfile::tempdir().unwrap();
    for round in 0..20 {
        let mut command = again(&[], "a_kill_at_any_moment_leaves_both_caches_usable", folder.path());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut errors = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(errors.next().unwrap(), "ready");
        std::thread::sleep(Duration::from_micros(round * 1700));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(Vec::from_iter(errors), [""; 0]);
        if round % 4 == 3 {
            assert_usable(&open(folder.path(), Settings::default()));
            assert_usable(&Checkout::sharing(&folder.path().join("shared")));
        }
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_loses_no_file_and_the_cache_gives_way() {
    let Some(disk) = std::env::var_os("CACHE_TEST_FOLDER").map(PathBuf::from) else {
        let folder = tempfile::tempdir().unwrap();
        let mount = r#"mount -t tmpfs -o size=2m none "$CACHE_TEST_FOLDER" && exec "$@""#;
        let prefix = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh"];
        let test = "a_full_disk_loses_no_file_and_the_cache_gives_way";
        return assert!(again(&prefix, test, folder.path()).status().unwrap().success());
    };
    let fill = || assert!(fs::write(disk.join("filler"), vec![0; 4 << 20]).is_err());
    let empty = || fs::remove_file(disk.join("filler")).unwrap();

    // The shared cache is on the full disk.
    let outside = Checkout::sharing(&disk.join("shared"));
    fill();
    assert_usable(&outside);
    assert!(outside.cache.close()[0].contains("nearly full"));
    empty();
    assert_usable(&outside);

    // The checkout is, so nothing can be fetched or recorded.
    let mut inside = Checkout::inside(&disk, Settings { shared: Some(disk.join("shared")), size: None });
    fill();
    assert_eq!(inside.recall("5"), None);
    inside.cache.record(entry("new", vec![file("out", "")]));
    assert!(inside.cache.close()[0].contains("No space left"));
    empty();
    inside.reopen(Settings::default());
    assert_usable(&inside);

    // A file from another file system stays where it is if it cannot be copied.
    outside.write("far", "from afar");
    let far = outside.path("far").display().to_string();
    inside.cache.record(entry("far", vec![file(&far, "from afar")]));
    inside.reopen(Settings { shared: None, size: Some(1 << 20) });
    fill();
    assert!(inside.cache.keep(Path::new(&far), &far, Some(hash("from afar"))).is_err());
    assert_eq!(outside.read("far"), "from afar");

    // Giving way makes room for a task, and takes no more than that needs.
    inside.cache.give_way(0);
    assert!((1..KEYS).contains(&inside.holdings().files));
    inside.write("new", &result(5));
    empty();
    inside.displace(&far);
    assert!(inside.restore("far", &[&far]));
    assert_eq!(outside.read("far"), "from afar");
}
