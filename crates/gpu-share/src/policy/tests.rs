use super::*;

const MEMORY: u64 = 1000;

/// Cards of 1,000 bytes, a clock, and what each running task holds.
struct Scene {
    packer: Packer,
    now: f64,
    holding: Vec<(usize, usize, u64)>,
    foreign: u64,
    names_processes: bool,
    takes_one_process: bool,
}

impl Scene {
    fn new(cards: usize) -> Self {
        let packer = Packer::new(vec![Card::new(0, MEMORY); cards], Links::default(), Profiles::new());
        let holding = Vec::new();
        let mut scene =
            Self { packer, now: 0.0, holding, foreign: 0, names_processes: true, takes_one_process: false };
        scene.pass(0.1);
        scene
    }

    fn pass(&mut self, seconds: f64) {
        for _ in 0..(seconds * 10.0).round() as usize {
            self.now += 0.1;
            for card in 0..self.packer.cards.len() {
                let here = self.holding.iter().filter(|held| held.1 == card && held.2 > 0);
                let by_task = Vec::from_iter(here.map(|&(task, _, bytes)| (task, bytes)));
                let reading = Reading {
                    memory: MEMORY,
                    used: self.foreign + by_task.iter().map(|held| held.1).sum::<u64>(),
                    busy: Some(0.1 * by_task.len() as f64),
                    takes_one_process: self.takes_one_process,
                    is_taken: false,
                    by_task: if self.names_processes { by_task } else { Vec::new() },
                };
                self.packer.observe(card, Some(&reading), self.now);
            }
        }
    }

    /// Starts a task that then holds so many bytes, if it may.
    fn start(&mut self, task: usize, want: Want, bytes: u64) -> Option<Vec<usize>> {
        let candidate = Candidate { task, task_type: 0, want };
        let cards = self.packer.place(&candidate, &Vec::from_iter(0..self.packer.cards.len()))?;
        self.packer.start(&candidate, &cards, self.now);
        self.holding.push((task, cards[0], bytes));
        Some(cards)
    }

    /// How many `auto` tasks that have yet to allocate may start.
    fn fill(&mut self) -> usize {
        (100..200).filter(|&task| self.start(task, Want::Auto, 0).is_some()).count()
    }

    fn end(&mut self, task: usize, succeeded: bool) -> Outcome {
        self.holding.retain(|held| held.0 != task);
        self.packer.end(task, succeeded, self.now).unwrap()
    }

    fn with_first_task(mut self, bytes: u64) -> Self {
        self.pass(0.1);
        self.start(0, Want::Auto, bytes).unwrap();
        self.pass(2.0);
        self
    }
}

fn part(bytes: u64) -> Want {
    Want::Part { bytes, load: 0.125 }
}

#[test]
fn the_first_of_a_type_is_alone_until_its_memory_stops_growing() {
    let mut scene = Scene::new(1);
    scene.start(0, Want::Auto, 0).unwrap();
    for bytes in [0, 0, 0, 50, 100, 150, 200] {
        scene.holding[0].2 = bytes;
        scene.pass(1.0);
        assert_eq!(scene.fill(), 0);
        scene.packer.end_round();
    }
    scene.pass(3.0);
    assert_eq!(scene.fill(), 3);
}

#[test]
fn a_figure_for_busy_time_counts_only_once_its_whole_period_was_at_work() {
    let mut packer = Packer::new(vec![Card::new(0, MEMORY)], Links::default(), Profiles::new());
    packer.start(&Candidate { task: 0, task_type: 0, want: Want::Auto }, &[0], 0.0);
    // The task began late in a period of one second, and it is half busy.
    for tick in 0..=8 {
        let busy = Some(if tick < 8 { 0.05 } else { 0.5 });
        let reading =
            Reading { memory: MEMORY, used: 100, busy, by_task: vec![(0, 100)], ..Reading::default() };
        packer.observe(0, Some(&reading), 2.0 + f64::from(tick) / 8.0);
    }
    assert_eq!(packer.profiles()[&(0, 0)].busy(0), Some(0.5));
}

#[test]
fn launches_that_have_not_allocated_count_against_free_memory() {
    for names_processes in [true, false] {
        let mut scene = Scene { foreign: 300, names_processes, ..Scene::new(1) }.with_first_task(200);
        assert_eq!(scene.fill(), 2, "700 bytes hold three bookings of 220");
        scene.pass(1.0);
        assert_eq!(scene.start(1, Want::Auto, 0), None);
        assert_eq!(scene.end(0, true).usage.peak, Some(200));
    }
}

#[test]
fn a_last_few_tasks_join_a_full_card_but_a_long_queue_waits() {
    let started_later = |waiting: usize| {
        let mut scene = Scene::new(1).with_first_task(10);
        scene.start(99, Want::Auto, 0).unwrap();
        scene.end(99, true);
        let offer = |scene: &mut Scene, tasks: std::ops::Range<usize>| {
            let started = tasks.filter(|&task| scene.start(task, Want::Auto, 0).is_some()).count();
            scene.packer.end_round();
            started
        };
        assert_eq!(offer(&mut scene, 1..4 + waiting), 3);
        offer(&mut scene, 4..4 + waiting)
    };
    assert_eq!([2, 3].map(started_later), [2, 0]);
}

#[test]
fn a_type_that_takes_most_of_a_card_never_shares() {
    let mut scene = Scene::new(1).with_first_task(750);
    assert_eq!((scene.fill(), scene.start(1, part(10), 10)), (0, None));
}

#[test]
fn a_card_in_exclusive_process_mode_takes_one_task() {
    let mut scene = Scene { takes_one_process: true, ..Scene::new(1) }.with_first_task(10);
    assert_eq!((scene.fill(), scene.start(1, part(10), 10)), (0, None));
}

#[test]
fn without_readings_an_auto_task_has_the_whole_card_and_stated_memory_still_shares() {
    let mut scene = Scene::new(2);
    (0..2).for_each(|card| scene.packer.observe(card, None, 1.0));
    scene.now = 1.0;
    assert_eq!([0, 1].map(|task| scene.start(task, part(400), 0).unwrap()), [[0], [1]]);
    scene.end(1, true);
    assert_eq!(scene.fill(), 1);
    assert_eq!(scene.start(2, part(400), 0), Some(vec![0]));
}

#[test]
fn a_failure_in_company_is_run_again_alone_and_then_its_type_books_more() {
    let mut scene = Scene::new(1).with_first_task(200);
    scene.start(1, Want::Auto, 200).unwrap();
    assert!(scene.end(1, false).is_owed_attempt);
    assert_eq!(scene.start(1, Want::Auto, 200), None);
    scene.end(0, true);
    scene.start(1, Want::Auto, 200).unwrap();
    scene.pass(5.0);
    assert_eq!(scene.fill(), 0);
    scene.end(1, true);
    assert_eq!(scene.packer.profiles()[&(0, 0)].peak(), Some(250));
}

#[test]
fn a_failure_alone_is_the_tasks_own() {
    let mut scene = Scene::new(1).with_first_task(200);
    scene.start(1, Want::Auto, 200).unwrap();
    scene.end(0, true);
    assert!(scene.end(1, false).is_owed_attempt);
    scene.start(1, Want::Auto, 200).unwrap();
    assert!(!scene.end(1, false).is_owed_attempt);
}

#[test]
fn a_whole_card_waits_only_while_others_hold_over_half_and_a_part_until_it_fits() {
    let starts = |foreign, want| {
        let mut scene = Scene { foreign, ..Scene::new(1) };
        scene.pass(0.1);
        scene.start(0, want, 0).is_some()
    };
    assert!(starts(500, Want::Whole(1)) && !starts(501, Want::Whole(1)));
    assert!(starts(700, part(300)) && !starts(700, part(301)));
    assert!(starts(10, part(MEMORY)));
}

#[test]
fn small_tasks_do_not_starve_one_that_wants_two_cards() {
    let mut scene = Scene::new(3);
    (0..3).for_each(|task| _ = scene.start(task, part(100), 100).unwrap());
    for ending in [0, 1] {
        assert_eq!(scene.start(9, Want::Whole(2), 0), None);
        assert_eq!(scene.start(10 + ending, part(100), 100), Some(vec![2]));
        scene.packer.end_round();
        scene.end(ending, true);
    }
    assert_eq!(scene.start(12, part(100), 100), Some(vec![2]), "even if a small one is offered first");
    assert_eq!(scene.start(9, Want::Whole(2), 0), Some(vec![0, 1]));
}

#[test]
fn a_wide_task_at_the_back_lets_the_cards_fill_once_and_then_has_its_turn() {
    let mut scene = Scene::new(2);
    (0..2).for_each(|task| _ = scene.start(task, Want::Auto, 200).unwrap());
    let round = |scene: &mut Scene| {
        let started = scene.fill();
        assert_eq!(scene.start(9, Want::Whole(2), 0), None);
        scene.packer.end_round();
        started
    };
    assert_eq!(round(&mut scene), 0);
    scene.pass(2.0);
    assert_eq!(round(&mut scene), 6);
    scene.end(0, true);
    assert_eq!(round(&mut scene), 0);
}
