//! What a reader repaired or ignored, summed up in one warning.

use crate::document::NO_COSTS;
use crate::draft::Draft;
use crate::error::Quoted;

const MISSING_RUNTIME: &str = "missing runtimes count as 0";

#[derive(Default)]
pub(super) struct Repairs {
    remarks: Vec<String>,
    /// What was done, how often, and where first.
    counted: Vec<(&'static str, usize, String)>,
}

impl Repairs {
    /// Notes something about the whole file, once.
    pub(super) fn remark(&mut self, remark: impl AsRef<str>) {
        let remark = remark.as_ref();
        if !self.remarks.iter().any(|known| known == remark) {
            self.remarks.push(remark.to_owned());
        }
    }

    /// Counts one repair, made at the task or file `name`.
    pub(super) fn count(&mut self, repair: &'static str, name: &str) {
        match self.counted.iter_mut().find(|(known, ..)| *known == repair) {
            Some((_, times, _)) => *times += 1,
            None => self.counted.push((repair, 1, Quoted(name).to_string())),
        }
    }

    pub(super) fn runtime(&mut self, seconds: Option<f64>, task: &str) -> f64 {
        self.or_zero(seconds, task, MISSING_RUNTIME, "negative runtimes count as 0")
    }

    /// Notes that the file gives no cost at all.
    pub(super) fn no_costs(&mut self, draft: &mut Draft) {
        if draft.graph.task_count() > 0 {
            draft.graph.assume_costs(0.0);
            self.remark(NO_COSTS);
        }
    }

    /// Does the same if [`Self::runtime`] missed every task's runtime.
    pub(super) fn check_for_runtimes(&mut self, draft: &mut Draft) {
        let tasks = draft.graph.task_count();
        if let Some(at) =
            self.counted.iter().position(|&(repair, times, _)| (repair, times) == (MISSING_RUNTIME, tasks))
        {
            self.counted.remove(at);
            self.no_costs(draft);
        }
    }

    pub(super) fn size(&mut self, bytes: Option<f64>, file: &str) -> f64 {
        self.or_zero(bytes, file, "missing file sizes count as 0", "negative file sizes count as 0")
    }

    fn or_zero(
        &mut self,
        value: Option<f64>,
        name: &str,
        missing: &'static str,
        negative: &'static str,
    ) -> f64 {
        match value {
            Some(value) if value >= 0.0 => return value.abs(),
            Some(_) => self.count(negative, name),
            None => self.count(missing, name),
        }
        0.0
    }

    pub(super) fn summary(mut self) -> Option<String> {
        self.remarks.extend(self.counted.iter().map(|(repair, times, first)| match times {
            1 => format!("{repair} (1, at {first})"),
            _ => format!("{repair} ({times}, the first at {first})"),
        }));
        (!self.remarks.is_empty()).then(|| self.remarks.join("; "))
    }
}
