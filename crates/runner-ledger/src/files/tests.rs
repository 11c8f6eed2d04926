use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use super::*;

fn folder(files: &[&str]) -> (tempfile::TempDir, Files) {
    let top = tempfile::Builder::new().prefix("odd[name]*").tempdir().unwrap();
    for path in files.iter().map(|file| top.path().join(file)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    let files = Files::new(top.path().canonicalize().unwrap());
    (top, files)
}

#[test]
fn every_spelling_of_a_file_gives_one_identity() {
    let (top, mut files) = folder(&["out/deep/a"]);
    symlink("out/deep", top.path().join("linked")).unwrap();
    symlink(top.path(), top.path().join("here")).unwrap();
    let own_name = files.top().file_name().unwrap().to_str().unwrap().to_owned();
    let spellings = [
        "./out//a".into(),
        "linked/../a".into(),
        "here/here/out/a".into(),
        "absent/../out/a".into(),
        format!("../{own_name}/out/a"),
        format!("{}/out/./a/", files.top().display()),
    ];
    for spelling in spellings {
        let text = normal(spelling.as_str().into(), files.top());
        let file = files.find(&text);
        assert_eq!(files.name(file), "out/a", "{spelling}");
    }
}

#[test]
fn a_link_is_a_file_of_its_own_until_it_is_read_and_a_circle_of_links_ends() {
    let (top, mut files) = folder(&["data"]);
    for (target, link) in [("data", "alias"), ("b/x", "a"), ("a/x", "b")] {
        symlink(target, top.path().join(link)).unwrap();
    }
    let (alias, circle, mut links) = (files.path("alias"), files.path("a"), Vec::new());
    assert_eq!(files.follow(alias, &mut links), files.find("data"));
    assert_eq!(links, [files.file(alias)]);
    let end = files.follow(circle, &mut links);
    assert_eq!(files.stat(end), None);
}

#[test]
fn patterns_find_what_a_shell_would() {
    let (_top, mut files) = folder(&["b.txt", "a.txt", ".hidden.txt", "d/c.txt", "d/e/f.txt", "d/g.dat"]);
    let mut find = |pattern| files.matches(pattern, Moment::default()).unwrap().paths;
    assert_eq!(find("*.txt"), ["a.txt", "b.txt"]);
    assert_eq!(find("*/c.txt"), ["d/c.txt"]);
    assert_eq!(find("**/[a-f].txt"), ["a.txt", "b.txt", "d/c.txt", "d/e/f.txt"]);
    assert_eq!(find("d/**"), ["d/c.txt", "d/e/f.txt", "d/g.dat"]);
    assert!(find("none/*").is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn a_match_that_is_not_text_is_reported() {
    let (top, mut files) = folder(&[]);
    fs::write(top.path().join(std::ffi::OsStr::from_bytes(b"\xff.txt")), "").unwrap();
    assert!(files.matches("*.txt", Moment::default()).unwrap_err().contains("not UTF-8"));
    assert!(files.matches("*.dat", Moment::default()).unwrap().paths.is_empty());
}

#[test]
fn a_temporary_link_is_followed_while_it_is_absent() {
    let (top, mut files) = folder(&["data"]);
    symlink("data", top.path().join("alias")).unwrap();
    let path = files.path("alias");
    let link = files.file(path);
    let stat = files.stat(link).unwrap();
    let maker = Maker { pipeline: 1, task: 2, task_type: 3 };
    let writer = taskgraph::TaskIndex::new(0);
    files.declare(link, Declared { writer, path, is_temp: true, is_kept: false, is_folder: false });
    files.set_made(path, Some(Made { success: 1, ..Made::unfinished(maker, Origin::Created, stat) }));
    files.read_link(link);
    fs::remove_file(top.path().join("alias")).unwrap();
    files.tick();
    assert_eq!(files.follow(path, &mut Vec::new()), files.find("data"));
}
