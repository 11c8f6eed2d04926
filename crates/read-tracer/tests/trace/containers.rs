//! Places from which the tracer cannot be reached.

use super::*;

#[test]
#[ignore = "needs user namespaces"]
fn a_program_in_a_container_runs_quietly_and_is_unseen() {
    let scene = Scene::new("echo text > file");
    let ran = scene.run("unshare --user --map-root-user --mount --pid --fork --mount-proc cat file");
    assert_eq!((&*ran.output, &*ran.seen.unseen), ("text\n", &["cat".into()][..]));
}
