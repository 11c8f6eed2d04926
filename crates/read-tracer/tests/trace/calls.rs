//! Programs in C that make each kind of call.

use super::*;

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
fn a_test_for_a_file_is_seen_unless_it_stops_at_links() {
    let scene = Scene::new("touch a b c d e read walked gone");
    let source = r#"int main() { struct stat status; struct statx more;
        stat("a", &status); access("b", F_OK); faccessat(AT_FDCWD, "c", R_OK, 0); statx(AT_FDCWD, "d", 0, 0, &more);
        stat("no-a", &status); eaccess("no-b", F_OK); statx(AT_FDCWD, "no-c", 0, 0, &more);
        lstat("walked", &status); statx(AT_FDCWD, "walked", AT_SYMLINK_NOFOLLOW, 0, &more); lstat("no-d", &status);
        access("read", F_OK); open("read", O_RDONLY);
        access("made", F_OK); creat("made", 0600);
        access("gone", F_OK); unlink("gone"); access("gone", F_OK);
        glob_t found; glob("e", 0, 0, &found); glob("no-e", 0, 0, &found); open("no-f", O_RDWR); execl("no-g", "", 0);
        return access((char *)1, F_OK) != -1 || access("", F_OK) != -1; }"#;
    compile(&scene, "../program", "", source);
    let ran = scene.run("../program");
    assert_eq!(ran.list(|seen| &seen.present), ". a b c d e");
    assert_eq!(ran.list(|seen| &seen.missed), "gone no-a no-b no-c no-e no-f no-g");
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
    command
        .args(["--exact", "calls::a_tracer_inside_a_traced_command_takes_over"])
        .env("INNER_ROOT", &scene.root);
    let ran = scene.trace(command);
    assert_eq!((&*ran.read(), &*ran.seen.unseen), ("outer", &["bash".into()][..]));
}
