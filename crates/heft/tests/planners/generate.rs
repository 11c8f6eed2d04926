//! Seeded problems that use every part of the model.

use fastrand::Rng;
use taskgraph::{Device, Graph, Link, Machine, Problem, TaskId};

/// Each part of the model is on in some problems and off in others, so that the special cases for
/// simple machines are met too. Half have whole numbers, which makes ties and exact fits common.
pub fn problem(seed: u64, tasks: usize, most_devices: usize) -> Problem {
    (0..)
        .find_map(|attempt| attempt_problem(&mut Rng::with_seed(seed << 8 | attempt), tasks, most_devices))
        .unwrap()
}

fn attempt_problem(rng: &mut Rng, tasks: usize, most_devices: usize) -> Option<Problem> {
    let [whole, many_cores, wide_tasks, memory, resident, by_device, gpus, links, zeros] =
        [(); 9].map(|()| rng.bool());
    let number = |rng: &mut Rng, most: u32| {
        if whole { rng.u32(1..=most).into() } else { (0.05 + rng.f64()) * f64::from(most) }
    };
    let link = |rng: &mut Rng| {
        Link::new([0.25, 1.0, 1.0, f64::INFINITY][rng.usize(..4)]).with_latency(rng.u32(..3).into())
    };

    let count = rng.usize(1..=most_devices);
    let devices = (0..count).map(|index| {
        let name = format!("d{index}");
        let device = if gpus && index > 0 && rng.bool() {
            Device::gpu(name).with_host("d0")
        } else {
            Device::cpu(name)
        };
        let room = 8 + if resident { rng.usize(0..=2 * tasks / count) } else { rng.usize(..3) };
        let device = device.with_memory(if memory { room as f64 } else { f64::INFINITY });
        device
            .with_cores(if many_cores { rng.u32(2..=4) } else { 1 })
            .with_speed([1.0, 1.0, 0.5][rng.usize(..3)])
    });
    let mut machine = devices.collect::<Machine>().with_network(link(rng));
    for (from, to) in (0..count).flat_map(|from| (0..count).map(move |to| (from, to))) {
        if links && from != to && rng.bool() {
            machine = machine.with_link(format!("d{from}"), format!("d{to}"), link(rng));
        }
    }

    let mut graph = Graph::new();
    for index in 0..tasks {
        let mut task = graph.task(format!("t{index}"));
        let scale = if zeros && rng.u8(..6) == 0 { 0.0 } else { 1.0 };
        if by_device {
            let sure = rng.usize(..count);
            for device in 0..count {
                if device == sure || rng.u8(..5) > 0 {
                    task.cost_on(&format!("d{device}"), scale * number(rng, 12));
                }
            }
        } else {
            task.cost(scale * number(rng, 12)).cost_on("gpu", scale * number(rng, 4));
        }
        if many_cores && wide_tasks {
            task.cores(rng.u32(1..=2)).cores_on("gpu", rng.u32(1..=2));
        }
        if memory {
            task.memory(rng.u32(..7).into()).resident(if resident { rng.u32(..3).into() } else { 0.0 });
        }
        if gpus && wide_tasks {
            task.host_cores(rng.u32(..2)).host_memory(rng.u32(..4).into());
        }
    }
    let mut shuffled: Vec<_> = (0..tasks).map(TaskId::new).collect();
    rng.shuffle(&mut shuffled);
    for _ in 0..rng.usize(..=2 * tasks) {
        let (a, b) = (rng.usize(..tasks), rng.usize(..tasks));
        if a != b {
            let bytes = if rng.u8(..5) == 0 { 0.0 } else { number(rng, 6) };
            graph.edge(shuffled[a.min(b)], shuffled[a.max(b)], bytes);
        }
    }
    // The linear scan is slow on many limited tasks.
    if rng.u8(..4) == 0 && tasks <= 1000 {
        graph.resource("db", 1).resource("net", 3);
        for task in (0..tasks).map(TaskId::new) {
            graph.edit(task).holds("db", rng.u32(..3) / 2).holds("net", rng.u32(..3));
        }
    }
    if rng.u8(..4) == 0 {
        (0..tasks).step_by(3).for_each(|task| _ = graph.edit(TaskId::new(task)).cores(0));
    }
    Problem::new(graph, machine).ok()
}
