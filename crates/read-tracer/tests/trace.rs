//! Real programs under the tracer.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use read_tracer::{Accesses, Tracer};
use tempfile::TempDir;

/// A folder with the root `project`, and room beside it.
struct Scene {
    folder: TempDir,
    root: PathBuf,
}

struct Ran {
    seen: Accesses,
    root: PathBuf,
    output: String,
}

impl Scene {
    /// Runs `setup` untraced in the root.
    fn new(setup: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let scene = Self { root: folder.path().join("project"), folder };
        fs::create_dir(&scene.root).unwrap();
        output_of(&mut scene.command(setup));
        scene
    }

    fn write(&self, name: &str, text: &str) -> &Self {
        fs::write(self.root.join(name), text).unwrap();
        self
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-ec", line]).current_dir(&self.root).env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    fn run(&self, line: &str) -> Ran {
        self.trace(self.command(line))
    }

    fn trace(&self, mut command: Command) -> Ran {
        let mut trace = Tracer::new([&self.root]).unwrap().trace().unwrap();
        trace.attach(&mut command);
        let output = output_of(&mut command);
        Ran { seen: trace.finish(), root: self.root.clone(), output }
    }
}

/// It must succeed, and no loader may complain.
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.is_empty(), "{}: {errors}", output.status);
    String::from_utf8_lossy(&output.stdout).into()
}

impl Ran {
    /// A list's paths, relative to the root.
    fn list(&self, list: impl Fn(&Accesses) -> &Vec<PathBuf>) -> String {
        let relative = |path: &PathBuf| Path::new(".").join(path.strip_prefix(&self.root).unwrap());
        let names = list(&self.seen).iter().map(|path| relative(path).display().to_string());
        Vec::from_iter(
            names.map(|name| {
                name.strip_prefix("./").filter(|rest| !rest.is_empty()).unwrap_or(".").to_owned()
            }),
        )
        .join(" ")
    }

    fn read(&self) -> String {
        self.list(|seen| &seen.read)
    }

    fn written(&self) -> String {
        self.list(|seen| &seen.written)
    }
}

#[test]
fn a_shell_script_with_relative_paths_after_cd() {
    let scene = Scene::new(
        "mkdir -p a/b data; touch a/one a/b/two three lib.sh data/x unread; printf '#!/bin/sh\n. ./lib.sh' > tool; chmod +x tool",
    );
    let ran = scene.run("./tool; cd a; cat one; (cd b; cat < two ../../three); cat ./one; echo ../data/* > /dev/null; cat absent 2> /dev/null || :");
    assert_eq!(ran.read(), "a/b/two a/one lib.sh three tool");
    assert_eq!(ran.list(|seen| &seen.listed), "data");
    assert_eq!(ran.list(|seen| &seen.missed), "a/absent");
    assert!(ran.seen.is_complete());
}

#[test]
fn what_a_command_made_is_told_from_what_it_found() {
    let scene = Scene::new("mkdir theirs; touch edited log moved mode theirs/file");
    let ran = scene.run(
        "echo > scratch; cat scratch; sed -i s/a/b/ edited; echo >> log; mv moved renamed; chmod 600 mode
         mkdir ../stage; echo > ../stage/part; mv ../stage result; ls result; cat result/part; ln -s scratch link
         mv theirs ours",
    );
    assert_eq!(ran.read(), "edited moved theirs");
    let written =
        Vec::from_iter(ran.written().split(' ').filter(|name| !name.starts_with("sed")).map(String::from));
    assert_eq!(written, ["edited", "link", "result", "result/part", "scratch"]);
    assert_eq!(ran.list(|seen| &seen.updated), "log ours renamed");
    assert_eq!(ran.list(|seen| &seen.retouched), "mode");
    assert_eq!(ran.list(|seen| &seen.listed), "");
}

#[test]
fn paths_through_links_and_open_folders() {
    let scene = Scene::new(
        "mkdir -p deep/er tree/sub ../away; touch deep/up by-folder by-file tree/sub/leaf ../away/far ../outside
         ln -s project ../alias; ln -s project/by-file ../pointer; ln -s ../away data; ln -s deep/er short",
    );
    let ran =
        scene.run("cat ../alias/by-folder ../pointer data/far short/../up ../outside; grep -r x tree || :");
    let mut read = ran.seen.read.clone();
    read.retain(|path| path.is_file());
    let expected = ["by-file", "by-folder", "data/far", "deep/up", "tree/sub/leaf"];
    assert_eq!(read, expected.map(|name| scene.root.join(name)));
    assert_eq!(ran.list(|seen| &seen.listed), "tree tree/sub");

    let alias = Scene { root: scene.folder.path().join("alias"), folder: scene.folder };
    assert_eq!(alias.run("cat by-file").read(), "by-file");
}

#[test]
fn a_name_that_is_not_unicode_survives_json() {
    let scene = Scene::new(r"touch $'\xff' plain");
    let seen = scene.run("cat *").seen;
    assert_eq!(seen.read, [scene.root.join("plain"), scene.root.join(OsStr::from_bytes(b"\xff"))]);
    assert_eq!(serde_json::from_str::<Accesses>(&serde_json::to_string(&seen).unwrap()).unwrap(), seen);
}

#[test]
fn the_environment_is_as_it_would_be_and_clearing_it_hides_nothing() {
    let scene = Scene::new("touch file");
    let line =
        "env | sort; env -i env; ASAN_OPTIONS=a=1 LD_PRELOAD= env | sort; ls /proc/self/fd; env -i cat file";
    let ran = scene.run(line);
    assert_eq!(ran.output, output_of(&mut scene.command(line)));
    assert_eq!(ran.read(), "file");

    let mut large = scene.command("cat file");
    large.envs((0..6000).map(|number| (format!("V{number}"), "")));
    assert_eq!(scene.trace(large).read(), "file");
}

#[test]
fn two_commands_at_once_have_their_own_traces() {
    let scene = Scene::new("touch a b");
    let tracer = Tracer::new([&scene.root]).unwrap();
    let started = ["a", "b"].map(|name| {
        let mut trace = tracer.trace().unwrap();
        let mut command = scene.command(&format!("cat {name}"));
        trace.attach(&mut command);
        (name, command.spawn().unwrap(), trace)
    });
    for (name, mut child, trace) in started {
        assert!(child.wait().unwrap().success());
        assert_eq!(trace.finish().read, [scene.root.join(name)]);
    }
}

#[test]
fn a_process_that_outlives_its_trace_is_not_disturbed_and_reaches_no_other() {
    let scene = Scene::new("touch late; mkfifo ../ready ../go");
    let tracer = Tracer::new([&scene.root]).unwrap();
    let mut trace = tracer.trace().unwrap();
    let mut command = scene.command("echo > ../ready; read < ../go; cat late");
    trace.attach(&mut command);
    let daemon = std::thread::spawn(move || output_of(&mut command));
    fs::read(scene.folder.path().join("ready")).unwrap();
    trace.finish();
    let mut next = tracer.trace().unwrap();
    next.attach(&mut Command::new("true"));
    fs::write(scene.folder.path().join("go"), "\n").unwrap();
    daemon.join().unwrap();
    assert_eq!(next.finish(), Accesses::default());
}

/// Compiles C, as Rust's own linker can.
fn compile(scene: &Scene, name: &str, flags: &str, source: &str) {
    let headers = [
        "dlfcn.h",
        "fcntl.h",
        "pthread.h",
        "signal.h",
        "spawn.h",
        "stdio.h",
        "stdlib.h",
        "string.h",
        "sys/time.h",
        "sys/wait.h",
        "unistd.h",
    ];
    let headers = String::from_iter(headers.map(|header| format!("#include <{header}>\n")));
    scene.write("../source.c", &format!("#define _GNU_SOURCE\n{headers}{source}"));
    output_of(&mut scene.command(&format!("cc -w ../source.c -o {name} {flags}")));
}

#[test]
fn every_way_to_start_a_program_is_followed() {
    let scene = Scene::new("touch l le lp v vp spawn \"it's\" popen fd after; mkdir sub; touch sub/moved");
    let source = r#"
        #define CHILD(call) if (!vfork()) { call; _exit(1); } wait(&status); if (status) return 1;
        int main() {
            int status; pid_t pid; char *none[] = {"ONLY=1", 0}, line[9] = "";
            char *v[] = {"cat", "v", 0}, *vp[] = {"cat", "vp", 0}, *spawn[] = {"cat", "spawn", 0}, *fd[] = {"cat", "fd", 0};
            CHILD(execl("/bin/cat", "cat", "v", "v", "v", "v", "v", "v", "v", "v", "l", (char *)0))
            CHILD(execle("/bin/sh", "sh", "-c", "test $ONLY = 1 && cat $7", "", "", "", "", "", "", "", "le", (char *)0, none))
            CHILD(execlp("cat", "cat", "lp", (char *)0))
            CHILD(execv("/bin/cat", v))
            CHILD(execvp("cat", vp))
            CHILD(fexecve(open("/bin/cat", O_RDONLY), fd, none))
            CHILD((chdir("sub"), execlp("cat", "cat", "moved", (char *)0)))
            if (open("after", O_RDONLY) < 0 || execl("/no/program", "", "", "", "", "", "", "", (char *)0) != -1) return 2;
            if (posix_spawnp(&pid, "cat", 0, 0, spawn, none) || wait(&status) < 0 || status) return 3;
            if (system("cat \"it's\"; echo $0 $# ${LD_PRELOAD-unset}; exit 7") != 7 << 8 || !system(0)) return 4;
            FILE *pipe = popen("cat popen; echo 'piped'", "r");
            return !fgets(line, 9, pipe) || strcmp(line, "piped\n") || pclose(pipe);
        }"#;
    compile(&scene, "../program", "", source);
    let ran = scene.run("unset LD_PRELOAD; ../program");
    assert_eq!(ran.read(), "after fd it's l le lp popen spawn sub/moved v vp");
    assert_eq!(ran.output, "sh 0 unset\n");
    assert!(ran.seen.is_complete());
}

#[test]
fn threads_under_a_timer_signal_lose_no_open_and_fail_none() {
    let scene = Scene::new("touch handler $(seq 2000)");
    let source = r#"
        void on_timer(int signal) { close(open("handler", O_RDONLY)); }
        void *work(void *first) {
            for (long number = (long)first; number <= 2000; number += 4) {
                char name[9]; sprintf(name, "%ld", number);
                if (close(open(name, O_RDONLY))) exit(1);
            }
        }
        int main() {
            struct sigaction action = {.sa_handler = on_timer}; sigaction(SIGALRM, &action, 0); raise(SIGALRM);
            struct itimerval often = {{0, 100}, {0, 100}}; setitimer(ITIMER_REAL, &often, 0);
            pthread_t threads[4];
            for (long index = 0; index < 4; index++) pthread_create(threads + index, 0, work, (void *)(index + 1));
            for (int index = 0; index < 4; index++) pthread_join(threads[index], 0);
        }"#;
    compile(&scene, "../program", "-pthread", source);
    assert_eq!(scene.run("../program").seen.read.len(), 2001);
}

#[test]
fn a_command_that_opens_the_same_files_for_ever_does_not_fill_the_log() {
    let scene = Scene::new("touch first again last");
    // Without the tables, these 4 kB paths would make 1.2 GB.
    let source = r#"
        int main() {
            char name[4000]; memset(name, '/', 3990); name[0] = '.'; strcpy(name + 3990, "again");
            open("first", O_RDONLY);
            for (int round = 0; round < 300000; round++) close(open(name, O_RDONLY));
            return open("last", O_RDONLY) < 0;
        }"#;
    compile(&scene, "../program", "", source);
    let ran = scene.run("../program");
    assert_eq!(ran.read(), "again first last");
    assert!(ran.seen.is_complete());
}

#[test]
fn libraries_are_read_and_dlopen_still_searches_its_callers_run_path() {
    let scene = Scene::new("mkdir lib");
    for name in ["liblinked.so", "libfound.so", "libclosed.so"] {
        compile(&scene, &format!("lib/{name}"), "-shared -fPIC", "int value() { return 0; }");
    }
    let source = r#"int value(); int main() {
        return value() || !dlopen("libfound.so", RTLD_NOW) || dlclose(dlopen("lib/libclosed.so", RTLD_NOW)); }"#;
    compile(&scene, "program", "-Llib -llinked -ldl -Wl,--enable-new-dtags,-rpath,'$ORIGIN/lib'", source);
    assert_eq!(scene.run("./program").read(), "lib/libclosed.so lib/libfound.so lib/liblinked.so program");
}

#[test]
fn a_users_own_preload_still_works() {
    let scene = Scene::new("touch asked given");
    let source = r#"int open(const char *path, int flags, ...) {
        int (*next)(const char *, int, ...) = dlsym(RTLD_NEXT, "open");
        return next(strcmp(path, "asked") ? path : "given", flags, 0666); }"#;
    compile(&scene, "../own.so", "-shared -fPIC -ldl", source);
    compile(
        &scene,
        "../program",
        "",
        r#"int main() { puts(getenv("LD_PRELOAD")); return open("asked", 0) < 0; }"#,
    );
    let mut command = scene.command("../program; true");
    command.env("LD_PRELOAD", "../own.so");
    let ran = scene.trace(command);
    assert_eq!((&*ran.read(), &*ran.output), ("given", "../own.so\n"));
}

#[test]
fn a_go_program_is_unseen_and_gets_no_variables() {
    let scene = Scene::new("");
    let source = r#"
        __asm__(".section .note.go.buildid,\"a\",%note; .balign 4; .long 4, 4, 4; .ascii \"Go\\0\\0abcd\"; .text");
        int main() { char text[1 << 16]; int len = read(open("/proc/self/environ", 0), text, sizeof text);
                     return memmem(text, len, "READ_TRACER", 11) != 0; }"#;
    compile(&scene, "tool", "", source);
    assert_eq!(scene.run("./tool; true").seen.unseen, [Path::new("./tool")]);
    let ran = scene.trace(Command::new(scene.root.join("tool")));
    assert_eq!((&*ran.read(), ran.seen.is_complete()), ("tool", false));
}

#[test]
fn a_tracer_inside_a_traced_command_takes_over() {
    if let Some(root) = std::env::var_os("INNER_ROOT") {
        let scene = Scene { folder: TempDir::new().unwrap(), root: root.into() };
        let ran = scene.run("cat inner");
        assert_eq!((&*ran.read(), ran.seen.is_complete()), ("inner", true));
        return drop(fs::read(scene.root.join("outer")));
    }
    let scene = Scene::new("touch inner outer");
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "a_tracer_inside_a_traced_command_takes_over"]).env("INNER_ROOT", &scene.root);
    let ran = scene.trace(command);
    assert_eq!((&*ran.read(), &*ran.seen.unseen), ("outer", &["bash".into()][..]));
}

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
#[ignore = "needs user namespaces"]
fn a_program_in_a_container_runs_quietly_and_is_unseen() {
    let scene = Scene::new("echo text > file");
    let ran = scene.run("unshare --user --map-root-user --mount --pid --fork --mount-proc cat file");
    assert_eq!((&*ran.output, &*ran.seen.unseen), ("text\n", &["cat".into()][..]));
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
    assert!(ran.seen.is_complete());
}
