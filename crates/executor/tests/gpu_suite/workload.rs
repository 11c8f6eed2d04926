//! Random graphs, with the results of running their tasks one by one.

use std::ops::Range;
use std::time::Duration;

use executor::{Executor, Graph};

use super::Words;
use crate::{add_copy, add_mix};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Whether there are parts, overwrites, and resident and pinned buffers.
    pub varied: bool,
    pub replays: bool,
}

/// A handle, as its buffer and its words there.
type Place = (usize, Range<usize>);

pub struct Workload {
    pub graph: Graph<'static>,
    buffers: Vec<Words>,
    start: Vec<Vec<u32>>,
    expected: Vec<Vec<u32>>,
    /// Each with its salt, or none if it overwrites.
    steps: Vec<(Place, Place, Option<u32>)>,
}

impl Workload {
    /// Each task is confined to one of the executor's devices, or left to the plan.
    pub fn new(seed: u64, executor: &Executor, lengths: &[usize], tasks: u32) -> Self {
        Self::with(seed, executor, lengths, tasks, Options::default())
    }

    pub fn with(seed: u64, executor: &Executor, lengths: &[usize], tasks: u32, options: Options) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let start: Vec<Vec<_>> = lengths.iter().map(|&n| (0..n).map(|_| random.u32(..)).collect()).collect();
        let (mut graph, mut steps) = (Graph::new(), Vec::new());
        graph.set_replay(options.replays);
        let mut handles = Vec::new();
        for words in &start {
            let mut chance = || options.varied && random.bool();
            let whole = if chance() {
                graph.pinned_buffer(executor, words.len())
            } else {
                graph.buffer(words.clone())
            };
            graph.get_mut(whole).copy_from_slice(words);
            if chance() {
                graph.make_resident(whole);
            }
            let mut own = vec![(whole, 0..words.len())];
            for length in [5, 8].into_iter().filter(|_| chance()) {
                let ranges =
                    (0..words.len()).step_by(length).map(|start| start..words.len().min(start + length));
                own.extend(graph.split(whole, length).into_iter().zip(ranges));
            }
            handles.push(own);
        }
        let devices = executor.machine().devices();
        let mut place = 1;
        for salt in 0..tasks {
            let to = random.usize(..lengths.len());
            let from = (to + random.usize(1..lengths.len())) % lengths.len();
            let [(written, to_words), (read, from_words)] = [to, from].map(|buffer| match options.varied {
                true => random.choice(&handles[buffer]).unwrap().clone(),
                false => handles[buffer][0].clone(),
            });
            let overwrites = options.varied && to_words.len() <= from_words.len() && random.u8(..4) == 0;
            steps.push(((to, to_words), (from, from_words), (!overwrites).then_some(salt)));

            // Staying put for a while leaves data on a GPU, to be reused and evicted.
            if random.u64(..=seed % 8) == 0 {
                place = random.usize(..=devices.len());
            }
            // Costs decide which streams and events a task gets.
            let cost = Duration::from_micros([1, 30, 300][random.usize(..3)]);
            let name = devices.get(place).map(|device| device.name());
            if overwrites {
                let task = add_copy(&mut graph, written, read);
                name.into_iter().fold(task.gpu_cost(cost), |task, name| task.on(name));
            } else {
                let task = add_mix(&mut graph, written, read, salt).name(format!("mix {salt}"));
                name.into_iter().fold(task.gpu_cost(cost), |task, name| task.on(name));
            }
        }
        let buffers = handles.iter().map(|own| own[0].0).collect();
        Self { graph, buffers, expected: start.clone(), start, steps }
    }

    /// Runs from the starting values, and says whether the results are right.
    pub fn run(&mut self, executor: &Executor) -> Result<bool, executor::Error> {
        for (&buffer, start) in self.buffers.iter().zip(&self.start) {
            self.graph.get_mut(buffer).copy_from_slice(start);
        }
        self.expected = self.start.clone();
        self.step(executor)?;
        Ok(self.is_right())
    }

    /// Runs on from the present values. Some rounds change one first, and only some look at the results.
    pub fn run_on(&mut self, executor: &Executor, round: usize) -> Result<bool, executor::Error> {
        if round % 3 == 2 {
            (self.graph.get_mut(self.buffers[0])[0], self.expected[0][0]) = (9, 9);
        }
        self.step(executor)?;
        Ok(round < 3 || self.is_right())
    }

    fn step(&mut self, executor: &Executor) -> Result<(), executor::Error> {
        for ((to, to_words), (from, from_words), salt) in self.steps.clone() {
            let [to, from] = self.expected.get_disjoint_mut([to, from]).unwrap();
            match salt {
                Some(salt) => test_driver::mix(&mut to[to_words], &from[from_words], salt),
                None => to[to_words.clone()].copy_from_slice(&from[from_words][..to_words.len()]),
            }
        }
        executor.run(&mut self.graph).map(drop)
    }

    fn is_right(&self) -> bool {
        self.buffers.iter().zip(&self.expected).all(|(&buffer, expected)| self.graph.get(buffer) == expected)
    }
}

pub fn check_random_graphs(executor: &Executor, lengths: &[usize]) {
    for seed in 0..16 {
        let mut workload = Workload::new(seed, executor, lengths, 60);
        for run in 0..2 {
            assert!(workload.run(executor).unwrap(), "wrong results for seed {seed} in run {run}");
        }
    }
}
