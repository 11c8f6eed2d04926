//! Two boots with one disk, of which the first ends before the outputs have reached it.

use super::Place;

const TASKS: &str = "
    { name = 'grown', outputs = ['grown'], run = 'seq 30000 > grown' },
    { name = 'sized', outputs = ['sized'], run = 'truncate -s 168894 sized; seq 30000 1<> sized' }";

#[test]
#[ignore = "needs cargo xtask guest"]
fn before() {
    Place::at("/mnt").sh("mkfs.ext4 -q /dev/vda; mount /dev/vda /mnt");
    // The state reaches the disk, and with it the outputs' sizes, but not their data.
    Place::with_pipeline("/mnt/project", TASKS).sh(
        "sync; hetsched run; find .hetsched -type f -exec sync {} +; echo b >/proc/sysrq-trigger; sleep 60",
    );
    unreachable!("the machine is off");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn after() {
    Place::at("/mnt").sh("mount /dev/vda /mnt");
    Place::at("/mnt/project")
        .sh("seq 30000 >/tmp/whole; hetsched run; cmp grown /tmp/whole; cmp sized /tmp/whole");
}
