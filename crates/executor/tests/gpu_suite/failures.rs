//! Errors, panics and cancelling.

use executor::{CancelToken, Error, Graph};

use super::workload::Workload;
use crate::{add_call, add_mix, builder, machine};

pub fn an_error_or_panic_names_its_task_stops_dependents_and_keeps_earlier_results() {
    machine().orders(3).run_on_any_driver(|| {
        let executor = builder().build().unwrap();
        for (panics, message) in [(false, "task `bad` failed: no"), (true, "task `bad` panicked: no")] {
            let mut graph = Graph::new();
            let (value, one) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
            add_mix(&mut graph, value, one, 6).on("gpu0");
            let bad =
                add_call(
                    &mut graph,
                    value.read(),
                    move || if panics { panic!("no") } else { Err("no".into()) },
                );
            bad.name("bad").on("gpu0");
            add_mix(&mut graph, value, one, 0).on("gpu0");
            add_mix(&mut graph, value, one, 0).on("cpu");
            assert_eq!(executor.run(&mut graph).unwrap_err().to_string(), message);
            assert_eq!(graph.get(value), [7]);
        }
        assert!(Workload::new(1, &executor, &[8; 4], 30).run(&executor).unwrap());
    });
}

pub fn cancelling_issues_no_more_and_brings_home_what_has_run() {
    machine().orders(3).run_on_any_driver(|| {
        let token = CancelToken::new();
        let mut graph = Graph::new();
        let (value, one) = (graph.buffer(vec![0]), graph.buffer(vec![1]));
        add_mix(&mut graph, value, one, 0).on("gpu0");
        add_call(&mut graph, value.read(), || {
            token.cancel();
            Ok(())
        })
        .on("gpu0");
        for _ in 0..100 {
            add_mix(&mut graph, value, one, 0).on("gpu");
        }
        let outcome = builder().build().unwrap().run_until(&mut graph, &token);
        assert!(matches!(outcome, Err(Error::Cancelled)), "{outcome:?}");
        assert_eq!(graph.get(value), [1]);
    });
}
