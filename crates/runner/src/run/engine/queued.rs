//! What only a backend with a queue asks of the engine: briefings, and adopting an earlier run's attempts.

use serde::{Deserialize, Serialize};
use taskgraph::{DeviceId, TaskId};

use super::{Active, Engine};
use crate::run::events::Event;
use crate::run::outputs::PortablePreparation;
use crate::workflow::{State, TaskIndex};
use backend::Stop;

/// What a later run must know to see an attempt to its end.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Receipt {
    command: u64,
    /// The names, sizes and times of the inputs.
    inputs: u64,
    kind: String,
    preparation: PortablePreparation,
}

impl Engine<'_> {
    pub(super) fn receipt(&mut self, task: TaskIndex, active: &Active) -> String {
        let workflow = &mut self.work.workflow;
        let receipt = Receipt {
            command: workflow.fingerprint(task),
            inputs: active.inputs.digest(&mut workflow.files, false),
            kind: self.model.machine()[active.device].kind().into(),
            preparation: PortablePreparation::of(&active.preparation, &workflow.files),
        };
        serde_json::to_string(&receipt).expect("every field can be written")
    }

    pub(super) fn tell_start(&mut self, task: TaskIndex) {
        let Some(active) = self.running.get(&task) else { return };
        let (workflow, device) = (&self.work.workflow, self.model.machine()[active.device].name());
        (self.observer)(Event::Started {
            task: workflow.name(task),
            device,
            reason: workflow[task].reason.as_deref(),
        });
    }

    /// Takes up the attempt that an earlier run left, if there is one. One whose result would not
    /// be right any more is stopped, and the task starts afresh when it has ended.
    pub(super) fn adopt(&mut self, id: TaskId, device: DeviceId) -> bool {
        let task = self.guide.task(id);
        let briefing = self.guide.briefing(&self.work.workflow, self.model, id, device, None);
        let Some(receipt) = self.backend.as_batch().and_then(|batch| batch.adopt(task, &briefing)) else {
            return false;
        };
        let (cores, seconds) = (briefing.cpu_cores.max(1), briefing.expected_seconds.unwrap_or(0.0));
        let receipt: Receipt = serde_json::from_str(&receipt).unwrap_or_default();
        let (start, work) = (self.now(), &mut *self.work);
        let (machine, log) = (self.model.machine(), work.store.layout.log(work.workflow.name(task)));
        let device =
            machine.devices().iter().position(|it| it.kind() == receipt.kind).map_or(device, DeviceId::new);

        let workflow = &mut work.workflow;
        let inputs = workflow.snapshot(task).unwrap_or_default();
        let invocation = workflow.invocation(task, machine[device].kind(), cores, &log).ok().flatten();
        // A task that edits its input has changed it by now.
        let has_same_inputs =
            workflow[task].reads_own_output || inputs.digest(&mut workflow.files, false) == receipt.inputs;
        let is_current = has_same_inputs
            && receipt.command == workflow.fingerprint(task)
            && !(work.force || work.redone.contains(&task))
            && workflow.predecessors(task).all(|before| workflow[before].state != State::Succeeded);
        if !is_current {
            self.backend.stop(task, Stop::Ask);
        }
        if workflow.checks_content(task) {
            inputs.request_hashes(&mut workflow.files);
        }
        let active = Active {
            start,
            due: start + seconds,
            inputs,
            invocation,
            preparation: receipt.preparation.restore(&mut workflow.files),
            log_offset: work.store.history.entry(workflow[task].key).map_or(0, |entry| entry.log_offset),
            is_outdated: !is_current,
            ..Active::new(device)
        };
        (self.observer)(Event::Queued { task: workflow.name(task) });
        workflow[task].state = State::Running;
        self.running.insert(task, active);
        true
    }
}
