use std::os::unix::fs::{MetadataExt, symlink};

use super::*;

#[test]
fn a_quick_command_s_entry_counts_at_once_and_is_written_with_others() {
    let mut checkout = Checkout::new();
    for key in ["a", "b"] {
        checkout.succeed(key, key, 0.001);
        checkout.displace("out");
    }
    assert_eq!(checkout.recall("a").as_deref(), Some("a"));
    checkout.cache.save();
    checkout.reopen(Settings::default());
    assert_eq!(checkout.recall("b").as_deref(), Some("b"));
}

#[test]
fn a_file_comes_and_goes_by_rename_and_a_current_one_is_not_stored() {
    let mut checkout = Checkout::new();
    checkout.succeed("one", "1", 1.0);
    let inode = fs::metadata(checkout.path("out")).unwrap().ino();
    assert_eq!(checkout.holdings().files, 0);
    checkout.displace("out");
    checkout.reopen(Settings::default());
    assert!(!checkout.restore("two", &["out"]));
    assert!(checkout.restore("one", &["out"]));
    assert_eq!((fs::metadata(checkout.path("out")).unwrap().ino(), checkout.holdings().files), (inode, 0));
    checkout.displace("out");
    checkout.succeed("two", "1", 1.0);
    assert_eq!(checkout.holdings().files, 0);
    assert_eq!(mode(&checkout.path("cache/hetsched-v1")), 0o700);
}

#[test]
fn a_folder_comes_back_with_equal_files_links_empty_folders_and_modes() {
    let checkout = Checkout::new();
    let folder = |path: &str, mode| Output { path: path.into(), content: Content::Folder { mode } };
    let script = Output {
        content: Content::File { hash: hash("x"), size: 1, mode: 0o4750 },
        ..checkout.write("d/b", "x")
    };
    let files = vec![
        checkout.write("d/sub/a", "x"),
        script,
        link("d/l", "/anywhere"),
        folder("d/empty", 0o500),
        folder("d", 0o700),
    ];
    checkout.cache.record(entry("k", files));
    checkout.displace("d/sub/a");
    checkout.displace("d/b");
    fs::remove_dir_all(checkout.path("d")).unwrap();
    assert!(checkout.restore("k", &["d"]));
    assert_eq!([checkout.read("d/sub/a"), checkout.read("d/b")], ["x", "x"]);
    assert_eq!(checkout.path("d/l").read_link().unwrap(), Path::new("/anywhere"));
    assert_eq!(["d", "d/empty", "d/b"].map(|path| mode(&checkout.path(path))), [0o700, 0o500, 0o750]);
}

#[test]
fn candidates_come_newest_first_and_a_result_replaces_one_with_the_same_reads() {
    let checkout = Checkout::new();
    for (reads, text) in [("a", "old"), ("b", "other"), ("a", "redone")] {
        checkout.cache.record(Entry { reads: reads.into(), ..entry("k", vec![checkout.write("out", text)]) });
        checkout.displace("out");
    }
    let found = checkout.cache.look_up(hash("k"), &["out"]).map(|it| it.entry().files[0].clone());
    assert_eq!(Vec::from_iter(found), [file("out", "redone"), file("out", "other")]);
}

#[test]
fn files_that_are_left_out_need_not_exist_and_a_copy_elsewhere_is_not_moved() {
    let checkout = Checkout::new();
    checkout.cache.record(entry("k", vec![file("temp", "t"), file("out", "right")]));
    checkout.write("aside/1", "wrong");
    checkout.write("aside/2", "right");
    let elsewhere = |_: &str| vec![checkout.path("aside/1"), checkout.path("aside/2")];
    let mut candidate = checkout.cache.look_up(hash("k"), &["temp", "out"]).next().unwrap();
    assert!(!checkout.cache.has(&candidate, &elsewhere));
    candidate.leave_out(|file| file.path == "temp");
    checkout.cache.place(checkout.cache.fetch(candidate, &elsewhere).unwrap()).unwrap();
    assert_eq!(["out", "aside/1", "aside/2"].map(|path| checkout.read(path)), ["right", "wrong", "right"]);
    assert!(!checkout.path("temp").exists());
}

#[test]
fn nothing_is_overwritten_and_only_an_output_itself_may_be_a_link() {
    let checkout = Checkout::new();
    checkout.cache.record(entry("k", vec![checkout.write("d/sub/a", "made")]));
    checkout.displace("d/sub/a");
    checkout.write("d/sub/a", "the user's");
    assert!(!checkout.restore("k", &["d"]));
    assert_eq!(checkout.read("d/sub/a"), "the user's");

    fs::remove_dir_all(checkout.path("d")).unwrap();
    fs::create_dir(checkout.path("scratch")).unwrap();
    fs::create_dir(checkout.path("private")).unwrap();
    symlink("scratch", checkout.path("d")).unwrap();
    symlink("../private", checkout.path("d/sub")).unwrap();
    assert!(!checkout.restore("k", &["d"]));
    assert!(!checkout.path("private/a").exists());
    fs::remove_file(checkout.path("d/sub")).unwrap();
    assert!(checkout.restore("k", &["d"]));
    assert_eq!(checkout.read("scratch/sub/a"), "made");
}

#[test]
fn asking_writes_nothing() {
    let shared = tempfile::tempdir().unwrap();
    Checkout::sharing(shared.path()).succeed("k", "1", 1.0);
    let checkout = Checkout::sharing(shared.path());
    assert!(checkout.cache.look_up(hash("k"), &["out"]).any(|it| checkout.cache.has(&it, &|_| Vec::new())));
    assert_eq!(checkout.holdings().files, 0);
    assert_eq!(fs::read_dir(checkout.path("")).unwrap().count(), 0);
}

/// These bytes and paths are what the first release with a cache wrote. They never change.
#[test]
fn the_first_format_opens() {
    let checkout = Checkout::new();
    for (path, bytes) in [
        ("entries/15", &include_bytes!("v1.entry")[..]),
        ("objects/4e/4e45bebc62ef010f3b8f2e012050b4d439bb363a7bdf7c99de8831f1a34ec89b", b"stored"),
        ("lists/0f/0ffec6f74130be3227428d6017134054844b3119d901860a36dfb786940a9fa6", b"list"),
        ("shared/lists/0f/0ffec6f74130be3227428d6017134054844b3119d901860a36dfb786940a9fa6", b"list"),
        (
            "shared/entries/15/15d61c69cbe868bcde776d350a56102fd8128d40415a8fefa508a53e9b8bf6d9/6214d12874fe76894131c31e623ea2b7a6ad540f3a8739703074a75ce28fbbbb",
            include_bytes!("v1.entry"),
        ),
        ("shared/objects/99/990de2612355032bba337ef794b13619ea618fb8d48fd2d448322fbd8c00d706", b"stored"),
    ] {
        let path = match path.strip_prefix("shared/") {
            Some(path) => checkout.path("shared/hetsched-v1").join(path),
            None => checkout.path("cache/hetsched-v1").join(path),
        };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    for checkout in [&Checkout::sharing(&checkout.path("shared")), &checkout] {
        let found = checkout.cache.look_up(hash("sample"), &["d"]).next().unwrap();
        assert_eq!((&found.entry().reads[..], found.entry().seconds), (&b"reads"[..], 2.5));
        assert_eq!((&found.entry().lists[..], found.entry().execution), (&[list("list")][..], 7));
        assert!(checkout.restore("sample", &["d"]));
        assert_eq!(checkout.read("d/link"), "stored");
    }
}
