//! Calls for which the C library opens files and folders by itself.

use super::*;

const TREE: &str = "mkdir -p a/x/deep a/y b; touch a/x/f a/y/g b/h";

fn run_c(setup: &str, source: &str) -> Ran {
    let scene = Scene::new(setup);
    compile(&scene, "../program", "-ldl", source);
    let ran = scene.run("../program");
    assert_eq!(ran.output, output_of(&mut scene.command("../program")));
    ran
}

#[test]
fn glob_lists_the_folders_that_it_searches() {
    let ran = run_c(
        TREE,
        r#"int main() { glob_t found; glob("b/h", 0, 0, &found); glob("none/*", 0, 0, &found);
            return glob("a/*/f", 0, 0, &found) || puts(found.gl_pathv[0]) < 0; }"#,
    );
    assert_eq!([ran.list(|seen| &seen.listed), ran.list(|seen| &seen.missed)], ["a a/x a/y", "none"]);
    assert!(ran.seen.is_complete());
    let ran = run_c(TREE, r#"int main() { glob_t found; return glob64("{a,b}/*", GLOB_BRACE, 0, &found); }"#);
    assert_eq!(ran.list(|seen| &seen.listed), ". a b");
}

#[test]
#[cfg(all(target_env = "gnu", target_arch = "x86_64"))]
fn a_program_gets_the_version_of_glob_that_it_was_built_for() {
    let main = r#"int old() { return puts("stat") < 0; } int new() { return puts("lstat") < 0; }
        int main() { glob_t found = {.gl_stat = old, .gl_lstat = new}; return glob("a", GLOB_ALTDIRFUNC, 0, &found); }"#;
    assert_eq!(run_c("", main).output, "lstat\n");
    assert_eq!(run_c("", &format!(r#"__asm__(".symver glob,glob@GLIBC_2.2.5"); {main}"#)).output, "stat\n");
}

#[test]
fn walks_list_their_folders_and_are_followed_into_them() {
    let nftw = r#"int visit(const char *path, const struct stat *status, int kind, struct FTW *at) {
            return kind == FTW_F && open(path + at->base, O_RDONLY) < 0; }
        int main() { return nftw("a", visit, 9, FTW_CHDIR | FTW_DEPTH) || open("b/h", O_RDONLY) < 0; }"#;
    let ftw = r#"int visit(const char *path, const struct stat *status, int kind) {
            return kind == FTW_F && open(path, O_RDONLY) < 0; }
        int main() { return ftw("a", visit, 9) || open("b/h", O_RDONLY) < 0; }"#;
    let fts = r#"int main() { char *tops[] = {"a", 0}; FTS *tree = fts_open(tops, FTS_PHYSICAL, 0); FTSENT *entry;
            while (entry = fts_read(tree)) if (entry->fts_info == FTS_F && open(entry->fts_accpath, O_RDONLY) < 0) return 1;
            return fts_close(tree) || open("b/h", O_RDONLY) < 0; }"#;
    for source in [nftw, ftw, fts] {
        let ran = run_c(TREE, source);
        assert_eq!([ran.read(), ran.list(|seen| &seen.listed)], ["a/x/f a/y/g b/h", "a a/x a/x/deep a/y"]);
        assert!(ran.seen.is_complete());
    }
}

#[test]
fn other_ways_to_list_a_folder_are_seen_and_so_is_one_that_is_absent() {
    let ran = run_c(
        TREE,
        r#"int main() { struct dirent **list; int a = open("a", O_DIRECTORY);
            return opendir("none") || scandirat(a, "x", &list, 0, 0) < 0 || scandir("b", &list, 0, 0) < 0; }"#,
    );
    assert_eq!([ran.list(|seen| &seen.listed), ran.list(|seen| &seen.missed)], ["a/x b", "none"]);
}

#[test]
fn calls_that_cannot_be_followed_are_reported() {
    let expand =
        |words| format!(r#"int main() {{ wordexp_t found; return wordexp("{words}", &found, 0); }}"#);
    assert!(run_c(TREE, &expand("~/$HOME")).seen.is_complete());
    for words in ["b/*", "$(cat b/h)"] {
        assert_eq!(run_c(TREE, &expand(words)).seen.unseen, [Path::new("wordexp")]);
    }
    let spawn = r#"int main() { posix_spawn_file_actions_t actions; posix_spawn_file_actions_init(&actions);
            posix_spawn_file_actions_addopen(&actions, 0, "a/x/f", O_RDONLY, 0);
            posix_spawn_file_actions_addchdir_np(&actions, "b");
            posix_spawn_file_actions_addopen(&actions, 0, "h", O_RDONLY, 0);
            pid_t pid; char *args[] = {"cat", 0}; return posix_spawnp(&pid, "cat", &actions, 0, args, 0) || wait(0) < 0; }"#;
    let ran = run_c(TREE, spawn);
    assert_eq!((&*ran.read(), &*ran.seen.unseen), ("a/x/f", &["posix_spawn".into()][..]));
}

#[test]
fn a_library_that_is_found_by_its_name_is_read_however_its_program_goes_on() {
    let scene = Scene::new("mkdir lib");
    compile(&scene, "lib/libfound.so", "-shared -fPIC", "int value;");
    for then in ["dlclose(library)", "_exit(0)", r#"execl("/bin/true", "true", (char *)0)"#] {
        let source = format!(r#"int main() {{ void *library = dlopen("libfound.so", RTLD_NOW); {then}; }}"#);
        compile(&scene, "../program", "-ldl", &source);
        assert_eq!(scene.run("LD_LIBRARY_PATH=$PWD/lib ../program").read(), "lib/libfound.so", "{then}");
    }
}
