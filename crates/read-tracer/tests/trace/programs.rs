//! Interpreters, compilers and C libraries that not every machine has.

use super::*;

#[test]
#[ignore = "needs a static C library"]
fn a_static_program_is_unseen_and_what_it_starts_is_seen_again() {
    let scene = Scene::new("touch hidden shown");
    compile(
        &scene,
        "tool",
        "-static",
        r#"int main() { open("hidden", 0); execlp("cat", "cat", "shown", (char *)0); }"#,
    );
    let ran = scene.run("./tool; true");
    assert_eq!(ran.read(), "shown tool");
    assert_eq!(ran.seen.unseen, [Path::new("./tool")]);
}

const READS_AND_STARTS: &str = r#"int main() { return !fopen("direct", "r") || system("cat child"); }"#;

#[test]
#[ignore = "needs gcc's sanitizers"]
fn programs_with_sanitizers_run_and_are_seen() {
    let scene = Scene::new("touch direct child");
    for sanitizer in ["address", "thread", "undefined"] {
        compile(&scene, "../program", &format!("-fsanitize={sanitizer}"), READS_AND_STARTS);
        // ThreadSanitizer cannot cope with as much randomness of addresses as newer kernels have.
        let ran = scene.run("ASAN_OPTIONS=detect_leaks=0 setarch -R ../program");
        assert_eq!(ran.read(), "child direct", "{sanitizer}");
    }
}

#[test]
#[ignore = "needs musl-gcc"]
fn a_program_that_uses_musl_is_seen() {
    let scene = Scene::new("touch direct child");
    scene.write("../source.c", &format!("#include <stdio.h>\n#include <stdlib.h>\n{READS_AND_STARTS}"));
    output_of(&mut scene.command("musl-gcc ../source.c -o ../program"));
    assert_eq!(scene.run("../program").read(), "child direct");
}

#[test]
#[ignore = "needs Python"]
fn python_with_imports_threads_and_subprocesses() {
    let scene = Scene::new(
        "mkdir pkg data; touch helper.py pkg/__init__.py unused.py data/a.csv threaded forked child shell",
    );
    let script = "
import glob, multiprocessing, os, subprocess, threading
import helper, pkg
thread = threading.Thread(target=lambda: open('threaded').close()); thread.start(); thread.join()
child = multiprocessing.get_context('fork').Process(target=lambda: open('forked').close()); child.start(); child.join()
subprocess.run(['cat', '../child'], cwd='data', env={}, check=True)
os.system('cat shell')
[open(name).close() for name in glob.glob('data/*.csv')]
open('part', 'w').close(); os.replace('part', 'model')";
    let ran = scene.write("train.py", script).run("python3 train.py");
    assert_eq!(ran.read(), "child data/a.csv forked helper.py pkg/__init__.py shell threaded train.py");
    assert_eq!(ran.written(), "model part");
    assert_eq!([ran.list(|seen| &seen.searched), ran.list(|seen| &seen.listed)], [".", "data"]);
    assert!(ran.seen.is_complete());

    scene.write(
        "look.py",
        "import pathlib, helper; list(pathlib.Path(__file__).resolve().parent.glob('*.csv'))",
    );
    let line = "PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=$PWD/../cached python3 look.py";
    for ran in [scene.run(line), scene.run(line)] {
        assert_eq!([ran.read(), ran.list(|seen| &seen.listed)], ["helper.py look.py", "."]);
    }
}

#[test]
#[ignore = "needs Perl, make and gcc"]
fn perl_and_make_with_gcc() {
    let scene = Scene::new("echo '1;' > Local.pm; touch table ticked unused.h; echo 'int x;' > used.h");
    let ran = scene
        .write("run.pl", "use lib '.'; use Local; open F, 'table' or die; `cat ticked`;")
        .run("perl run.pl");
    assert_eq!(ran.read(), "Local.pm run.pl table ticked");

    scene.write("main.c", "#include \"used.h\"\nint main() { return x; }");
    let ran = scene.write("Makefile", "app: main.o\n\tgcc -o app main.o\n").run("make");
    assert_eq!(ran.read(), "Makefile main.c used.h");
    assert_eq!(ran.written(), "app main.o");
    assert_eq!(scene.run("make").read(), "Makefile app main.c main.o");
    assert!(ran.seen.is_complete());
}
