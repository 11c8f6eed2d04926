//! File systems whose times are coarse, or whose views are stale.

use std::sync::Once;

use super::Place;

const COPY: &str = "{ name = 'copy', inputs = ['in'], outputs = ['out'], run = 'cat in > out' }";

/// A folder of one NFS server, as two hosts with caches of their own see it.
pub fn on_two_hosts(name: &str, tasks: &str) -> [Place; 2] {
    static SERVER: Once = Once::new();
    SERVER.call_once(|| {
        Place::at("/served").sh(
            "truncate -s 64M /tmp/served; mkfs.ext4 -q -I 256 /tmp/served; mount -o loop /tmp/served /served
            mkdir -p /var/lib/nfs/v4recovery; touch /etc/exports /var/lib/nfs/etab /var/lib/nfs/rmtab
            mount -t nfsd nfsd /proc/fs/nfsd
            # The server takes both mounts for one client, and would let it cache without asking.
            echo 0 >/proc/sys/fs/leases-enable
            exportfs -o rw,fsid=0,no_root_squash,no_subtree_check localhost:/served
            rpc.mountd --no-nfs-version 3 >/dev/null 2>&1
            rpc.nfsd --no-nfs-version 3 --host 127.0.0.1 --grace-time 10 --lease-time 10 2
            for host in /here /there; do mkdir $host; mount -t nfs4 -o nosharecache,actimeo=600 127.0.0.1:/ $host; done",
        );
    });
    [Place::with_pipeline(&format!("/here/{name}"), tasks), Place::at(&format!("/there/{name}"))]
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn an_edit_within_one_tick_of_a_coarse_clock_is_noticed() {
    Place::at("/vfat").sh("truncate -s 32M /tmp/vfat; mkfs.vfat /tmp/vfat; mount -o loop /tmp/vfat /vfat");
    let place = Place::with_pipeline("/vfat/coarse", COPY);
    // The emulator is too slow to run within two seconds for sure, so the times are set as that would leave them.
    place.sh("tick=$(($(date +%s) / 2 * 2 + 600)); echo 1 >in; touch -d @$tick in; hetsched run; echo 2 >in; touch -d @$tick in");
    assert_eq!(place.sh("hetsched run >&2; cat out"), "2");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn an_input_that_another_host_has_just_saved_is_seen() {
    let [here, there] = on_two_hosts("input", COPY);
    here.sh("echo old >in; hetsched run; sleep 2; hetsched run");
    there.sh("echo new >in");
    assert_eq!(here.sh("hetsched run >&2; cat out"), "new");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn an_output_that_another_host_has_just_edited_is_not_cleaned_away() {
    let [here, there] = on_two_hosts("edit", COPY);
    here.sh("echo made >in; hetsched run; sleep 2; hetsched run");
    there.sh("echo precious >>out");
    here.sh("hetsched clean; grep -r precious /served/edit");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn hosts_that_take_turns_see_each_others_results_and_new_files() {
    let tasks =
        "{ name = 'join', inputs = ['parts/*'], outputs = ['all/'], run = 'cat parts/* > all/joined' }";
    let [here, there] = on_two_hosts("turns", tasks);
    here.sh("mkdir parts; echo a >parts/a; hetsched run; sleep 2; hetsched run");
    there.sh("echo b >parts/b");
    here.sh("hetsched run");
    assert!(there.sh("hetsched run 2>&1").contains("up to date"));
    assert_eq!(here.sh("cat /served/turns/all/joined"), "a\nb");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn an_input_that_another_host_has_just_made_or_relinked_is_seen() {
    let tasks = "{ name = 'copy', inputs = ['now/in'], outputs = ['out'], run = 'cat now/in > out' }";
    let [here, there] = on_two_hosts("names", tasks);
    here.sh("mkdir old new; echo new >new/in; ln -s old now; ! hetsched run");
    there.sh("echo old >old/in");
    assert_eq!(here.sh("hetsched run >&2; cat out"), "old");
    there.sh("mv now before; ln -s new now");
    assert_eq!(here.sh("hetsched run >&2; cat out"), "new");
}

#[test]
#[ignore = "needs cargo xtask guest"]
fn a_result_that_another_host_has_just_shared_is_found() {
    on_two_hosts("cache", "");
    let tasks = "{ name = 'make', outputs = ['out'], run = 'echo ran >>/tmp/runs; echo made >out' }";
    let [first, second] = ["/tmp/first", "/tmp/second"].map(|folder| Place::with_pipeline(folder, tasks));
    // The miss leaves this host remembering that the entry is not there.
    second.sh("hetsched run --dry-run --cache /here/cache");
    first.sh("hetsched run --cache /there/cache");
    assert_eq!(second.sh("hetsched run --cache /here/cache >&2; cat out /tmp/runs"), "made\nran");
}
