use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use executor::{CpuId, CpuSet, Executor, Graph, WithContext};

use crate::support::*;

/// Two pinned workers, on two CPUs if there are two.
fn pinned_pair() -> (Executor, Vec<CpuId>) {
    let cpus: Vec<_> = topo::process_cpus().iter().cycle().take(2).collect();
    (Executor::builder().cpus(cpus.clone()).inline(false).build().unwrap(), cpus)
}

#[test]
fn a_wide_task_and_its_threads_get_all_its_cpus_and_everyone_ends_as_they_began() {
    let (before, (executor, cpus)) = (affinity::current().unwrap(), pinned_pair());
    let arrived = AtomicUsize::new(0);
    let mut graph = Graph::new();
    let wide = graph.add_with(WithContext, |context| {
        assert_eq!(*context.cpus(), CpuSet::from_iter(cpus.clone()));
        assert_eq!(std::thread::spawn(affinity::current).join().unwrap().unwrap(), *context.cpus());
    });
    let wide = wide.cores(2).id();
    for _ in 0..2 {
        let narrow = graph.add_with(WithContext, |context| {
            meet(&arrived, 2);
            assert_eq!(*context.cpus(), CpuSet::from(cpus[context.worker().unwrap()]));
            assert_eq!(affinity::current().unwrap(), *context.cpus());
        });
        narrow.after([wide]);
    }
    executor.run(graph).unwrap();
    assert_eq!(affinity::current().unwrap(), before);
}

#[test]
fn a_pinned_pool_works_on_every_cpu_at_once() {
    let count = topo::Topology::discover().unwrap().parallelism();
    let (arrived, used) = (AtomicUsize::new(0), Mutex::new(CpuSet::default()));
    let mut graph = Graph::new();
    for _ in 0..count {
        graph.add(|| {
            meet(&arrived, count);
            let own = affinity::current().unwrap();
            assert_eq!(own.len(), 1);
            used.lock().unwrap().insert(own.first().unwrap());
        });
    }
    Executor::builder().pin(true).inline(false).build().unwrap().run(graph).unwrap();
    assert_eq!(used.into_inner().unwrap().len(), count);
}

#[test]
fn a_pool_is_pinned_only_on_request() {
    let allowed = topo::process_cpus();
    assert!(
        !workers(allowed.len()).is_pinned() && Executor::builder().pin(true).build().unwrap().is_pinned()
    );
    // Even a creator that is bound to one CPU passes that on to no worker.
    let _bound = affinity::bind_scoped(&allowed.first().unwrap().into()).unwrap();
    for executor in [workers(1), Executor::builder().pin(false).build().unwrap()] {
        let mut graph = Graph::new();
        graph.add(|| assert_eq!(affinity::current().unwrap(), *allowed));
        executor.run(graph).unwrap();
    }
}

/// No other test of this program uses rayon, so its global pool starts here.
#[test]
fn a_library_that_starts_its_pool_inside_a_task_gets_every_cpu() {
    let everything = std::thread::available_parallelism().unwrap().get();
    let mut graph = Graph::new();
    graph.add(|| {
        assert_eq!(rayon::current_num_threads(), everything);
        assert!(
            rayon::broadcast(|_| affinity::current().unwrap())
                .iter()
                .all(|cpus| cpus == topo::process_cpus())
        );
    });
    Executor::new().unwrap().run(graph).unwrap();
}

#[test]
fn a_cpu_that_is_not_allowed_is_an_error_that_lists_those_that_are() {
    let message = Executor::builder().cpus([5000u32]).build().unwrap_err().to_string();
    assert!(
        message.ends_with(&format!("CPUs 5000; the allowed CPUs are {}", topo::process_cpus())),
        "{message}"
    );
}

#[test]
fn idle_workers_sleep_without_waking_and_end_with_their_executor() {
    let (executor, arrived, threads) =
        (pinned_pair().0, AtomicUsize::new(0), Mutex::new(Vec::<PathBuf>::new()));
    let mut graph = Graph::new();
    for _ in 0..2 {
        graph.add(|| {
            meet(&arrived, 2);
            threads.lock().unwrap().push(std::fs::canonicalize("/proc/thread-self").unwrap());
        });
    }
    executor.run(graph).unwrap();
    let threads = threads.into_inner().unwrap();
    let activity = || {
        let statuses = threads.iter().map(|thread| std::fs::read_to_string(thread.join("status")).unwrap());
        let of_interest = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
        statuses.collect::<String>().lines().filter(of_interest).collect::<String>()
    };
    wait_until(|| activity().matches("sleeping").count() == 2);
    nap(20);
    let asleep = activity();
    nap(200);
    assert_eq!(activity(), asleep);
    drop(executor);
    wait_until(|| threads.iter().all(|thread| !thread.exists()));
}

#[test]
fn a_chain_leaves_a_worker_whose_cpu_is_taken() {
    let (executor, _) = pinned_pair();
    let (home, moved) = (&Mutex::new(None::<(usize, CpuSet)>), &AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until(|| home.lock().unwrap().is_some());
            affinity::bind(&home.lock().unwrap().clone().unwrap().1).unwrap();
            let start = Instant::now();
            while !moved.load(SeqCst) && start.elapsed() < ms(10_000) {}
        });
        let mut graph = Graph::new();
        let link = graph.data(());
        for _ in 0..5000 {
            graph.add_with((link.write(), WithContext), |(_, context)| {
                let worker = context.worker().unwrap();
                let first = home.lock().unwrap().get_or_insert((worker, context.cpus().clone())).0;
                moved.fetch_or(worker != first, SeqCst);
                let start = Instant::now();
                while !moved.load(SeqCst) && start.elapsed() < ms(1) {}
            });
        }
        executor.run(graph).unwrap();
        assert!(moved.load(SeqCst));
    });
}
