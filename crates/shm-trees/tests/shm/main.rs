//! The crate's behaviour, through its public API.

mod trees;

#[cfg(target_os = "linux")]
mod linux {
    mod background;
    mod collectives;
    mod disagreement;
    mod faults;
    mod joining;
    mod launchers;
    mod messages;
    mod parts;
    mod sockets;
    mod splitting;
    mod support;
}

#[cfg(not(target_os = "linux"))]
#[test]
fn groups_are_unsupported() {
    assert!(matches!(shm_trees::Group::join("any", 0, 1), Err(shm_trees::Error::Unsupported)));
}
