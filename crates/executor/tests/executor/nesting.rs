//! Random programs that nest every feature, several at once on one executor.
//!
//! Each checks its own leaves, that a thread's stack follows the program's nesting, that a cancellation
//! reaches its own request and no other, and that all values are dropped. Some run beside a loop that
//! ends only after them.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use executor::{BoxError, CancelToken, Device, Error, Executor, Graph, Stream};
use rayon::prelude::*;

use crate::support::*;

const DEPTH: usize = 4;
const REQUESTS: usize = 4;
const MEMORY: usize = 100;

/// What a seed's programs may use. A task with several cores cannot start while others keep the workers for good.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mix {
    Wide,
    BesideEndlessLoop,
    /// With rayon inside tasks.
    Rayon,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Leaf,
    Join,
    Scope,
    Loop,
    Graph,
    Repeat,
    Stream,
    Rayon,
}

struct Node {
    kind: Kind,
    /// Its request, and then its place among its siblings at each level.
    path: Vec<usize>,
    children: Vec<Arc<Node>>,
    /// These three count where it is a task of a graph.
    is_on_disk: bool,
    cores: usize,
    memory: usize,
    is_under_rayon: bool,
}

fn generate(rng: &mut fastrand::Rng, mix: Mix, path: Vec<usize>, is_under_rayon: bool) -> Arc<Node> {
    let mut kinds = vec![Kind::Leaf];
    if path.len() <= DEPTH {
        kinds.extend([
            Kind::Join,
            Kind::Scope,
            Kind::Loop,
            Kind::Graph,
            Kind::Graph,
            Kind::Repeat,
            Kind::Stream,
        ]);
        if mix == Mix::Rayon && !is_under_rayon {
            kinds.extend([Kind::Rayon; 2]);
        }
    }
    let kind = rng.choice(kinds).unwrap();
    let count = match kind {
        Kind::Leaf => 0,
        Kind::Join => 2,
        _ => rng.usize(1..=4),
    };
    let child =
        |index| generate(rng, mix, [&path[..], &[index]].concat(), is_under_rayon || kind == Kind::Rayon);
    let children = (0..count).map(child).collect();
    let has_devices = mix != Mix::Rayon;
    let is_on_disk = has_devices && rng.u8(..4) == 0;
    // Parents that held cores or memory could leave their children no room, which is an error.
    let may_hold = has_devices && kind == Kind::Leaf && !is_on_disk;
    let cores = if may_hold && mix == Mix::Wide { rng.usize(1..=3) } else { 1 };
    let memory = if may_hold { rng.choice([0, 30, 70]).unwrap() } else { 0 };
    Arc::new(Node { kind, path, children, is_on_disk, cores, memory, is_under_rayon })
}

impl Node {
    fn leaves(&self) -> usize {
        let below: usize = self.children.iter().map(|child| child.leaves()).sum();
        match self.kind {
            Kind::Leaf => 1,
            Kind::Repeat => 2 * below,
            _ => below,
        }
    }
}

/// What all the requests of a seed share. Every closure and stream item holds a reference.
struct Shared {
    executor: Executor,
    rayon: rayon::ThreadPool,
    memory: Gauge,
    requests: [Request; REQUESTS],
}

#[derive(Default)]
struct Request {
    token: CancelToken,
    /// The leaf that cancels it, counted as they run.
    cancelling_leaf: Option<usize>,
    leaves: AtomicUsize,
}

thread_local!(static STACK: RefCell<Vec<Vec<usize>>> = const { RefCell::new(Vec::new()) });

/// `may_be_lent` says that it is a task for the disk or for several cores, which a waiting worker may have to run.
fn run(node: &Arc<Node>, shared: &Arc<Shared>, may_be_lent: bool) -> Result<(), BoxError> {
    let is_on_rayon = rayon::current_thread_index().is_some();
    STACK.with_borrow_mut(|stack| {
        let follows_program = stack.last().is_none_or(|beneath| node.path.starts_with(beneath));
        assert!(follows_program || may_be_lent || is_on_rayon, "{:?} runs on top of {stack:?}", node.path);
        assert!(stack.len() <= 2 * REQUESTS * DEPTH, "{stack:?} is too deep");
        stack.push(node.path.clone());
    });
    let outcome = run_children(node, shared);
    STACK.with_borrow_mut(Vec::pop);
    outcome
}

fn run_children(node: &Arc<Node>, shared: &Arc<Shared>) -> Result<(), BoxError> {
    let executor = &shared.executor;
    let children = &node.children;
    let run_child = |child| run(child, shared, false);
    match node.kind {
        Kind::Leaf => run_leaf(node, shared),
        Kind::Join => {
            let (first, second) = executor.join(|| run_child(&children[0]), || run_child(&children[1]));
            first.and(second)?;
        }
        Kind::Scope => {
            let mut outcomes = Vec::from_iter(children.iter().map(|_| Ok(())));
            executor.scope(|scope| {
                for (child, outcome) in children.iter().zip(&mut outcomes) {
                    let shared = shared.clone();
                    scope.spawn(move |_| *outcome = run(child, &shared, false));
                }
            })?;
            outcomes.into_iter().collect::<Result<(), _>>()?;
        }
        Kind::Loop => executor.try_for_each(children, run_child)?,
        Kind::Graph => _ = executor.run(graph_of(children, shared))?,
        Kind::Repeat => {
            let mut graph = graph_of(children, shared);
            let runs = graph.data(0);
            graph.add_with(runs.write(), |runs| *runs += 1);
            executor.repeat(&mut graph, runs, |&runs| runs == 2)?;
        }
        Kind::Stream => {
            let (mut stream, pair) = Stream::new(children.chunks(2), 2);
            let item = stream.flat_map(pair, |pair| Ok(pair.iter().map(|child| (child, shared.clone()))));
            stream.parallel(&item, |(child, shared)| run(child, shared, false));
            executor.stream(stream)?;
        }
        Kind::Rayon => shared.rayon.install(|| children.par_iter().try_for_each(run_child))?,
    }
    Ok(())
}

fn run_leaf(node: &Node, shared: &Shared) {
    let request = &shared.requests[node.path[0]];
    let cancels = request.cancelling_leaf == Some(request.leaves.fetch_add(1, SeqCst));
    if cancels {
        request.token.cancel();
    }
    let is_cancelled = shared.executor.for_each(0..2, |_| std::thread::yield_now()).is_err();
    assert!(!is_cancelled || request.token.is_cancelled(), "{:?} has another's cancellation", node.path);
    assert!(is_cancelled || !cancels || node.is_under_rayon, "{:?} misses its cancellation", node.path);
}

fn graph_of(nodes: &[Arc<Node>], shared: &Arc<Shared>) -> Graph<'static> {
    let mut graph = Graph::new();
    let mut previous = None;
    for (index, node) in nodes.iter().enumerate() {
        let own = (node.clone(), shared.clone());
        let task = graph.try_add(move || {
            let (node, shared) = &own;
            let mut outcome = Ok(());
            let may_be_lent = node.is_on_disk || node.cores > 1;
            shared.memory.hold(node.memory, || outcome = run(node, shared, may_be_lent));
            outcome
        });
        let mut task = task.cores(node.cores).memory(node.memory as u64);
        if node.is_on_disk {
            task = task.on("io");
        }
        if index % 2 == 1 {
            task = task.after(previous);
        }
        previous = Some(task.id());
    }
    graph
}

/// Starts a request in one of four ways.
fn serve(root: &Arc<Node>, shared: &Arc<Shared>, way: usize) -> Result<(), Error> {
    let executor = shared.executor.with_token(&shared.requests[root.path[0]].token);
    let graph = graph_of(std::slice::from_ref(root), shared);
    let summary = match way % 4 {
        0 => executor.run(graph),
        1 => block_on(executor.submit(graph)).1,
        2 => block_on(executor.spawn(|executor| executor.run(graph))),
        _ => rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| executor.run(graph)),
    };
    summary.map(drop)
}

fn check(seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mix = [Mix::Wide, Mix::BesideEndlessLoop, Mix::Rayon][seed as usize % 3];
    let main = Device::cpu("main").with_cores(3).with_memory(MEMORY as f64);
    let executor = match mix {
        Mix::Rayon => workers(rng.usize(1..=3)),
        _ => with_devices([main, Device::new("disk", "io")]).build().unwrap(),
    };
    let roots = [0, 1, 2, 3].map(|request| generate(&mut rng, mix, vec![request], false));
    let requests = roots.each_ref().map(|root| Request {
        cancelling_leaf: (rng.u8(..3) == 0).then(|| rng.usize(..root.leaves())),
        ..Request::default()
    });
    let rayon = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let endless = (mix == Mix::BesideEndlessLoop).then(|| {
        executor.spawn(|executor| executor.for_each(0..u64::MAX, |_| std::thread::sleep(ms(1) / 8)))
    });
    let shared = &Arc::new(Shared { executor, rayon, memory: Gauge::default(), requests });

    std::thread::scope(|scope| {
        for (root, request) in roots.iter().zip(&shared.requests) {
            let way = rng.usize(..);
            scope.spawn(move || match (serve(root, shared, way), request.cancelling_leaf) {
                (Ok(()), None) => assert_eq!(request.leaves.load(SeqCst), root.leaves(), "seed {seed}"),
                (Err(Error::Cancelled), Some(_)) => {}
                (outcome, _) => panic!("seed {seed}, {mix:?}: {outcome:?}"),
            });
        }
    });
    if let Some(endless) = endless {
        endless.cancel();
        assert!(matches!(block_on(endless), Err(Error::Cancelled)), "seed {seed}");
    }
    assert!(shared.memory.peak() <= MEMORY, "seed {seed}");
    assert_eq!(Arc::strong_count(shared), 1, "seed {seed}");
}

/// `HETSCHED_TEST_SEEDS` tries more.
#[test]
fn random_nestings_of_all_features_keep_to_their_own_stacks_tokens_and_values() {
    let seeds = std::env::var("HETSCHED_TEST_SEEDS").map_or(30, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        within_deadline(move || check(seed));
    }
}
