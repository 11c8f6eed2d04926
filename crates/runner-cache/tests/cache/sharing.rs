use std::os::unix::fs::MetadataExt;

use super::*;

#[test]
fn a_second_checkout_gets_a_copy_and_then_needs_the_shared_cache_no_more() {
    let shared = tempfile::tempdir().unwrap();
    let first = Checkout::sharing(shared.path());
    first.succeed("k", "result", 1.0);
    assert_eq!(first.cache.close(), [""; 0]);
    assert_eq!(fs::metadata(first.path("out")).unwrap().nlink(), 1);
    first.write("out", "edited");

    let mut second = Checkout::sharing(shared.path());
    assert_eq!(second.recall("k").unwrap(), "result");
    second.reopen(Settings::default());
    assert_eq!(second.recall("k").unwrap(), "result");
}

#[test]
fn a_file_that_changed_before_it_was_copied_is_not_shared_but_a_missing_one_s_hash_is() {
    let shared = tempfile::tempdir().unwrap();
    let first = Checkout::sharing(shared.path());
    first.write("out", "edited");
    first.cache.record(entry("changed", vec![file("out", "result")]));
    first.cache.record(entry("gone", vec![file("temp", "result")]));
    first.cache.flush();
    assert!(!first.cache.is_copying("out"));
    let second = Checkout::sharing(shared.path());
    let count = |key| second.cache.look_up(hash(key), &["out", "temp"]).count();
    assert_eq!((count("changed"), count("gone"), stored(shared.path(), "objects").len()), (0, 1, 0));
}

#[test]
fn an_entry_that_names_a_path_outside_the_outputs_is_a_miss() {
    let shared = tempfile::tempdir().unwrap();
    let writer = Checkout::sharing(shared.path());
    let reader = Checkout::sharing(shared.path());
    let is_found = |files: Vec<Output>| {
        let key = format!("{files:?}");
        writer.cache.record(entry(&key, files));
        writer.cache.flush();
        reader.cache.look_up(hash(&key), &["d", "out"]).count() == 1
    };
    let absolute = reader.path("other").display().to_string();
    for path in ["other", "dd", "out2", "d/../other", "d/..", "d/./x", "d//x", "d/", "", &absolute] {
        assert!(!is_found(vec![link(path, "out")]), "{path}");
        assert!(
            !is_found(vec![Output { path: path.into(), content: Content::Folder { mode: 0o755 } }]),
            "{path}"
        );
    }
    for (path, target) in [
        ("out", &*absolute),
        ("out", "other"),
        ("d/l", ".."),
        ("d/l", "../other"),
        ("d/a/l", "../../other"),
        ("d/a/l", "x/../y"),
    ] {
        assert!(!is_found(vec![link(path, target)]), "{path} -> {target}");
    }
    assert!(!is_found(vec![link("d/l", "a"), file("d/l/x", "")]));
    assert!(!is_found(vec![file("out", "1"), file("out", "2")]));
    assert!(is_found(vec![file("d/x", ""), link("d/a/l", "../x"), link("d/l", "./a"), link("out", "d/x")]));
}

#[test]
fn a_copy_is_no_more_readable_than_its_original() {
    for (folder, file, expected) in
        [(0o755, 0o644, 0o644), (0o755, 0o600, 0o600), (0o700, 0o644, 0o600), (0o750, 0o755, 0o640)]
    {
        let shared = tempfile::tempdir().unwrap();
        set_mode(shared.path(), 0o2775);
        let checkout = Checkout::sharing(shared.path());
        let output = checkout.write("d/x", "result");
        set_mode(&checkout.path("d"), folder);
        set_mode(&checkout.path("d/x"), file);
        checkout.cache.record(entry("k", vec![output]));
        checkout.cache.flush();
        for part in ["objects", "entries"] {
            let path = &stored(shared.path(), part)[0];
            assert_eq!((mode(path), mode(path.parent().unwrap())), (expected, 0o2775));
        }
    }
}

#[test]
fn another_s_mode_is_narrowed_by_the_umask() {
    let shared = tempfile::tempdir().unwrap();
    let first = Checkout::sharing(shared.path());
    let content = Content::File { hash: hash("x"), size: 1, mode: 0o6777 };
    first.cache.record(entry("k", vec![Output { content, ..first.write("out", "x") }]));
    first.cache.flush();
    let second = Checkout::sharing(shared.path());
    assert!(second.restore("k", &["out"]));
    fs::create_dir(second.path("new")).unwrap();
    assert_eq!(mode(&second.path("out")), mode(&second.path("new")) & 0o777);
}

#[test]
fn a_cache_that_cannot_be_written_gives_one_warning() {
    let other = Checkout::new();
    other.write("file", "");
    let checkout = Checkout::sharing(&other.path("file/cache"));
    checkout.succeed("a", "1", 1.0);
    checkout.succeed("b", "2", 1.0);
    let warnings = checkout.cache.close();
    assert!(warnings[0].contains("not copied to the cache") && warnings.len() == 1, "{warnings:?}");
}
