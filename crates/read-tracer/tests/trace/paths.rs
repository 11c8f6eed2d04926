//! What is reported of shell commands.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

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
    let scene = Scene::new("mkdir theirs old; touch old/file edited log moved mode theirs/file");
    let ran = scene.run(
        "echo > scratch; cat scratch; sed -i s/a/b/ edited; echo >> log; mv moved renamed; chmod 600 mode
         mkdir ../stage; echo > ../stage/part; mv ../stage result; ls result; cat result/part; ln -s scratch link
         mv theirs ours; rm -r old",
    );
    assert_eq!(ran.read(), "edited moved theirs");
    let written =
        Vec::from_iter(ran.written().split(' ').filter(|name| !name.starts_with("sed")).map(String::from));
    assert_eq!(written, ["edited", "link", "result", "result/part", "scratch"]);
    assert_eq!(ran.list(|seen| &seen.updated), "log ours renamed");
    assert_eq!(ran.list(|seen| &seen.retouched), "mode");
    assert_eq!(ran.list(|seen| &seen.removed), "moved old old/file theirs");
    assert_eq!(ran.list(|seen| &seen.listed), "old");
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

#[test]
fn a_launcher_whose_work_is_done_elsewhere_is_unseen() {
    let scene = Scene::new("echo '#!/bin/sh' > srun; chmod +x srun");
    assert_eq!(scene.run("PATH=. srun; true").seen.unseen, [Path::new("./srun")]);
    assert!(!scene.trace(Command::new(scene.root.join("srun"))).seen.is_complete());
}

#[test]
fn a_read_behind_a_link_that_was_resolved_or_entered_is_a_read_through_it() {
    let scene = Scene::new(
        "mkdir v1 ../scratch; touch v1/d ../scratch/{a,b}; ln -s v1 current; ln -s ../scratch data",
    );
    assert_eq!(scene.run("cat $(readlink -f current/d)").read(), "current/d v1/d");
    assert_eq!(scene.run("cd data; cat a").read(), "data/a");
    compile(&scene, "../program", "", r#"int main() { return open(realpath("data/b", 0), 0) < 0; }"#);
    assert_eq!(scene.run("../program; cat ../scratch/a").read(), "data/b");
}
