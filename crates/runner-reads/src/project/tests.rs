use std::fs;

use tempfile::TempDir;

use super::*;

fn tree(files: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    for path in paths(&folder, files) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    folder
}

fn paths(folder: &TempDir, names: &str) -> Vec<PathBuf> {
    names.split_whitespace().map(|name| folder.path().join(name).components().collect()).collect()
}

#[test]
fn the_project_is_the_work_tree_unless_a_cache_lies_between() {
    let folder = tree("repo/.git repo/flows/a/p.toml repo/target/CACHEDIR.TAG repo/target/trial/p.toml");
    let project = |top| Project::of(&folder.path().join(top));
    assert_eq!(project("repo/flows/a").roots(), paths(&folder, "repo"));
    let mut inside = project("repo/target/trial");
    assert_eq!(inside.roots(), paths(&folder, "repo/target/trial"));
    assert!(!inside.is_cache(&folder.path().join("repo/target/trial/p.toml")));
}

#[test]
fn caches_and_environments_are_dropped_and_a_cached_module_stands_for_its_source() {
    let folder = tree("env/pyvenv.cfg conda/conda-meta/history target/CACHEDIR.TAG src/util.py data/a.csv");
    let read = ".git/HEAD .hetsched/logs/a conda/lib/x.py env/lib/__pycache__/y.cpython-312.pyc main.py
        src/__pycache__/made.cpython-312.pyc src/__pycache__/util.cpython-312.opt-1.pyc target/tool";
    let mut project = Project::of(folder.path());
    let sifted = project.sift(Accesses {
        read: paths(&folder, read),
        written: paths(&folder, "src/made.py"),
        listed: paths(&folder, "env src/__pycache__"),
        searched: paths(&folder, ". data env/lib src"),
        ..Accesses::default()
    });
    assert_eq!(sifted.read, paths(&folder, "main.py src/util.py"));
    assert_eq!(sifted.listed, paths(&folder, "data"));
    assert_eq!(sifted.searched, paths(&folder, ". src"));
    assert!(project.is_cache(&folder.path().join("env")));
}

#[test]
fn a_module_that_was_edited_in_the_second_of_its_caching_is_discarded() {
    let names = "__pycache__/u.cpython-312.pyc u.py";
    let folder = tree(names);
    let [cached, source] = paths(&folder, names).try_into().unwrap();
    let set_time = |path: &Path, millis| {
        fs::File::create(path).unwrap().set_modified(UNIX_EPOCH + Duration::from_millis(millis)).unwrap();
    };
    let mut project = Project::of(folder.path());
    let used = Accesses { read: vec![cached.clone()], ..Accesses::default() };
    let delete = |path: &Path| fs::remove_file(path).is_ok();
    set_time(&cached, 9500);
    set_time(&source, 9400);
    assert!(!project.discard_stale_modules(&used, 0, delete));
    set_time(&source, 9600);
    assert!(project.discard_stale_modules(&used, 0, delete) && !cached.exists());
    // It is cached anew, after one command began and before another did.
    set_time(&cached, 12_000);
    assert!(project.discard_stale_modules(&used, 11_000_000_000, delete));
    assert!(!project.discard_stale_modules(&used, 13_000_000_000, delete));
}

#[test]
fn only_modules_that_are_asked_for_could_matter() {
    let folder = tree("helper.py pkg/__init__.py");
    fs::write(folder.path().join("main.py"), "import helper, pkg, json").unwrap();
    fs::write(folder.path().join("pkg/__init__.py"), "try: from .local import *").unwrap();
    let accesses = Accesses {
        read: paths(&folder, "helper.py main.py pkg/__init__.py"),
        searched: paths(&folder, ". pkg"),
        ..Accesses::default()
    };
    let absent = Project::of(folder.path()).absent_modules(&accesses, u64::MAX);
    assert_eq!(
        absent,
        paths(&folder, "helper/__init__.py json.py json/__init__.py pkg/local.py pkg/local/__init__.py")
    );
}

#[test]
fn a_submodule_could_matter_if_python_has_searched_its_package() {
    let folder = tree("pkg/__init__.py other/__init__.py");
    fs::write(folder.path().join("main.py"), "from pkg import local\nfrom other import name").unwrap();
    let accesses = Accesses {
        read: paths(&folder, "main.py other/__init__.py pkg/__init__.py"),
        searched: paths(&folder, ". pkg"),
        ..Accesses::default()
    };
    let absent = Project::of(folder.path()).absent_modules(&accesses, u64::MAX);
    assert_eq!(absent, paths(&folder, "pkg/local.py pkg/local/__init__.py"));
}
