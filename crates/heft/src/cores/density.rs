/// Stretches of time that each put a steady load on something.
pub(super) struct Timespans {
    /// Every start and end by time, each as twice its span's number, plus 1 for an end.
    events: Vec<(f64, u32)>,
}

impl Timespans {
    pub fn new(spans: impl Iterator<Item = (f64, f64)>) -> Self {
        let events =
            (0..).zip(spans).flat_map(|(span, (start, end))| [(start, 2 * span), (end, 2 * span + 1)]);
        let mut events: Vec<_> = events.collect();
        events.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Self { events }
    }

    /// For each span, the mean over its length of the load of all spans; 0 if it has no length.
    pub fn means(&self, load_of: impl Fn(usize) -> f64) -> Vec<f64> {
        let count = self.events.len() / 2;
        // For each span, the time and the integral at its start.
        let (mut starts, mut means) = (vec![(0.0, 0.0); count], vec![0.0; count]);
        let (mut now, mut load, mut integral) = (0.0, 0.0, 0.0);
        for &(time, event) in &self.events {
            integral += load * (time - now);
            now = time;
            let span = event as usize / 2;
            if event % 2 == 0 {
                starts[span] = (now, integral);
                load += load_of(span);
                continue;
            }
            load -= load_of(span);
            if now > starts[span].0 {
                means[span] = (integral - starts[span].1) / (now - starts[span].0);
            }
        }
        means
    }
}
