use fastrand::Rng;
use taskgraph::TaskId;

use super::*;

const AUTO: Wish = Wish { least: 1, most: 64, may_share: true, is_told: true, serial: None };
const GIGABYTE: f64 = 1e9;

/// From `(task, cores, seconds, CPU seconds, gigabytes)`, oldest first.
fn profile(runs: &[(u64, u32, f64, f64, f64)]) -> Profile {
    let mut evidence = Evidence::default();
    let usage = |&(_, cores, seconds, _, gigabytes): &(u64, u32, f64, f64, f64)| Usage {
        cores,
        seconds,
        bytes: gigabytes * GIGABYTE,
    };
    for (at, run) in runs.iter().enumerate() {
        let before = runs[..at].iter().rfind(|before| before.0 == run.0 && before.1 != run.1).map(usage);
        evidence.add(Run {
            task: run.0,
            usage: usage(run),
            cpu_seconds: Some(run.3),
            before,
            ..Run::default()
        });
    }
    *evidence.profile()
}

fn choose(profile: &Profile, wish: Wish, fair_share: u32) -> Choice {
    profile.choose(&wish, Room::Machine { bytes_per_core: 2.0 * GIGABYTE, fair_share: &|| fair_share })
}

#[test]
fn noisy_runs_of_unlike_tasks_give_the_true_times_despite_a_stray_one() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let serial = 0.5 * random.f64().powi(2);
        let time = |cores: u32| serial + (1.0 - serial) / f64::from(cores);
        let mut runs = Vec::new();
        for task in 0..12 {
            let cores = [1, 2, 4, 8, 16, 3][task as usize % 6];
            let work = 10.0 + 1000.0 * random.f64();
            runs.push((task, cores, work * time(cores) * (0.97 + 0.06 * random.f64()), work, 0.0));
        }
        runs[3].2 *= 10.0;
        let learned = profile(&runs).speed_up.unwrap();
        for cores in [2, 8, 16] {
            let error = learned.time_on(cores) / time(cores) - 1.0;
            assert!(error.abs() < 0.12, "seed {seed}: {learned:?} for {serial}");
        }
    }
}

#[test]
fn a_program_that_keeps_four_threads_busy_gets_no_more() {
    let runs = [(1, 2, 50.0, 100.0, 0.0), (2, 4, 25.0, 100.0, 0.0), (3, 16, 25.0, 100.0, 0.0)];
    assert_eq!(choose(&profile(&runs), AUTO, 64), Choice::Between(1, 4));
}

#[test]
fn a_program_without_threads_keeps_to_its_fewest_cores_on_an_idle_machine() {
    let serial = profile(&[(1, 16, 10.0, 9.9, 0.0)]);
    assert_eq!(choose(&serial, AUTO, 64), Choice::Between(1, 1));
    assert_eq!(choose(&serial, Wish { least: 3, ..AUTO }, 64), Choice::Between(3, 3));
}

#[test]
fn the_clock_exposes_threads_that_spin_and_work_that_a_daemon_does() {
    let spinning = [(1, 8, 56.25, 450.0, 0.0), (1, 4, 62.5, 250.0, 0.0)];
    assert_eq!(profile(&spinning[..1]).trial(&AUTO), Some(4));
    let exposed = profile(&spinning);
    assert!((0.25..=0.5).contains(&exposed.speed_up.unwrap().serial) && exposed.trial(&AUTO).is_none());
    let hidden = profile(&[(1, 1, 100.0, 0.1, 0.0), (1, 4, 62.5, 0.1, 0.0)]);
    assert!((hidden.speed_up.unwrap().serial - 0.5).abs() < 1e-9);
    assert_eq!(choose(&hidden, AUTO, 64), Choice::Between(1, 11));
}

#[test]
fn one_slow_run_on_more_cores_does_not_make_a_program_serial() {
    // A tenth of it is serial, and the second run takes three quarters longer than it should.
    for fewer in [62, 32] {
        let first = (1, fewer, 100.0 + 900.0 / f64::from(fewer), 1000.0, 0.0);
        let learned = profile(&[first, (1, 64, 200.0, 1750.0, 0.0)]);
        assert!(matches!(choose(&learned, AUTO, 64), Choice::Between(_, 16..)), "{learned:?}");
    }
}

#[test]
fn a_tiny_item_does_not_make_its_type_serial() {
    let (large, tiny) = ((1, 1, 2.0, 2.0, 0.0), (2, 2, 0.01, 0.01, 0.0));
    let learned = profile(&[large, tiny]);
    assert_eq!((choose(&learned, AUTO, 8), learned.trial(&AUTO)), (Choice::Between(1, 8), Some(2)));
    assert_eq!(choose(&profile(&[tiny]), AUTO, 8), Choice::Between(1, 1));
    // One that is brief for having many cores does count.
    assert_eq!(profile(&[(1, 1, 30.0, 30.0, 0.0), (1, 64, 0.5, 30.0, 0.0)]).tried, [1, 64]);
}

#[test]
fn time_spent_waiting_counts_as_serial() {
    // 50 s of waiting, and 50 s of work that divides perfectly.
    let learned = profile(&[(1, 1, 100.0, 50.0, 0.0), (2, 10, 165.0, 150.0, 0.0)]);
    assert!((learned.speed_up.unwrap().serial - 0.5).abs() < 1e-9);
}

#[test]
fn cores_beyond_what_is_known_are_only_those_that_would_idle() {
    let on_one = profile(&[(1, 1, 10.0, 10.0, 0.0)]);
    for unknown in [Profile::default(), on_one] {
        assert_eq!([1, 6].map(|share| choose(&unknown, AUTO, share)), [1, 6].map(|n| Choice::Between(1, n)));
    }
    assert_eq!((Profile::default().trial(&AUTO), on_one.trial(&AUTO)), (Some(2), Some(2)));
    let on_two = profile(&[(1, 2, 5.0, 10.0, 0.0)]);
    assert_eq!([1, 20].map(|share| choose(&on_two, AUTO, share)), [12, 20].map(|n| Choice::Between(1, n)));
    assert_eq!(choose(&on_one, Wish { serial: Some(0.1), ..AUTO }, 1), Choice::Between(1, 64));
}

#[test]
fn a_download_holds_no_core_unless_it_states_one_or_slows_down_in_company() {
    let alone = (1, 1, 2.0, 0.05, 0.0);
    assert_eq!(choose(&profile(&[alone]), AUTO, 1), Choice::Waiting);
    assert_eq!(choose(&profile(&[alone]), Wish { may_share: false, ..AUTO }, 1), Choice::Between(1, 1));
    assert_eq!(choose(&profile(&[alone, (2, 0, 2.5, 0.05, 0.0)]), AUTO, 1), Choice::Waiting);
    assert_eq!(choose(&profile(&[alone, (2, 0, 8.0, 0.05, 0.0)]), AUTO, 1), Choice::Between(1, 1));
    assert!(profile(&[(1, 1, 0.2, 0.01, 0.0), (2, 0, 8.0, 0.05, 0.0)]).is_crowded);
    assert_eq!(choose(&profile(&[(1, 1, 0.01, 0.001, 0.0)]), AUTO, 1), Choice::Between(1, 1));
    assert_eq!([1, 2, 16, 128].map(waiting_slots), [4, 8, 32, 128]);
}

#[test]
fn a_large_program_gets_more_cores_only_once_its_growth_is_known() {
    let first = (1, 2, 50.0, 100.0, 10.0);
    assert_eq!(choose(&profile(&[first]), AUTO, 64), Choice::Between(1, 2));
    let learned = profile(&[first, (1, 1, 100.0, 100.0, 9.5)]);
    assert_eq!(learned.bytes_per_core, Some(0.5 * GIGABYTE));
    assert_eq!(choose(&learned, AUTO, 64), Choice::Between(1, 64));
    // Two tasks say nothing of each other.
    assert_eq!(profile(&[first, (2, 1, 100.0, 100.0, 9.5)]).bytes_per_core, Some(5.0 * GIGABYTE));
}

#[test]
fn a_batch_job_gets_only_cores_that_it_keeps_busy() {
    let cores = |runs: &[_]| profile(runs).choose(&AUTO, Room::Batch);
    assert_eq!(cores(&[]), Choice::Between(4, 4));
    assert_eq!(cores(&[(1, 4, 25.0, 100.0, 0.0)]), Choice::Between(16, 16));
    assert_eq!(cores(&[(1, 4, 32.5, 100.0, 0.0)]), Choice::Between(4, 4));
    assert_eq!(cores(&[(1, 4, 100.0, 100.0, 0.0)]), Choice::Between(1, 1));
    assert_eq!(cores(&[(1, 4, 100.0, 0.1, 0.0)]), Choice::Between(1, 1));
}

#[test]
fn a_rare_width_outlasts_other_tasks_but_not_five_runs_or_a_new_command_of_its_own() {
    let wide = (0, 4, 10.0, 10.0, 0.0);
    let after = |tasks: &[u64]| {
        let later = tasks.iter().map(|&task| (task, 1, 10.0, 10.0, 0.0));
        profile(&Vec::from_iter([wide].into_iter().chain(later))).tried
    };
    assert_eq!(after(&Vec::from_iter(1..500)), [1, 4]);
    assert_eq!((after(&[0; 4]), after(&[0; 5])), ([1, 4], [1, 1]));
    let mut evidence = Evidence::default();
    for (command, cores) in [(1, 4), (2, 1)] {
        evidence.add(Run { command, usage: Usage { cores, seconds: 1.0, bytes: 0.0 }, ..Run::default() });
    }
    assert_eq!(evidence.profile().tried, [1, 1]);
}

fn shares(needs: &[u32], edges: &[(usize, usize)], devices: &[u32]) -> Vec<u32> {
    fair_shares(needs, &Vec::from_iter(edges.iter().map(|&(a, b)| (TaskId::new(a), TaskId::new(b)))), devices)
}

#[test]
fn a_step_that_runs_alone_may_have_all_cores_and_a_fan_divides_them() {
    let fan = [(0, 1), (0, 2), (0, 3), (1, 4), (2, 4), (3, 4)];
    assert_eq!(shares(&[1; 5], &fan, &[12]), [12, 4, 4, 4, 12]);
    assert_eq!(shares(&[1, 1, 1, 1, 12], &fan, &[6, 6]), [6, 3, 3, 3, 12]);
    // The last task is no part of the fan, and must leave room for all of it.
    assert_eq!(shares(&[1; 6], &fan, &[12]), [6, 3, 3, 3, 6, 3]);
}

#[test]
fn tasks_that_can_run_at_once_fit_with_their_shares_if_they_fit_at_all() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let count = random.usize(1..10);
        let needs = Vec::from_iter((0..count).map(|_| random.u32(1..3)));
        let mut edges = Vec::new();
        let mut ancestors = vec![0u32; count];
        for after in 0..count {
            for before in (0..after).filter(|_| random.u8(..4) == 0) {
                edges.push((before, after));
                ancestors[after] |= ancestors[before] | 1 << before;
            }
        }
        let shares = shares(&needs, &edges, &[40]);
        for set in 0..1u32 << count {
            let members = (0..count).filter(|task| set >> task & 1 == 1);
            if members.clone().all(|task| ancestors[task] & set == 0) {
                assert!(members.map(|task| shares[task]).sum::<u32>() <= 40, "seed {seed}");
            }
        }
    }
}
