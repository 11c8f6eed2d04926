use crate::later;

/// When each lane of a pool is free, soonest first. Entries beyond the pool's lanes are infinite.
///
/// The length is a constant so that a few lanes stay in registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lanes<const MOST: usize>(pub [f64; MOST]);

impl<const MOST: usize> Lanes<MOST> {
    pub fn idle(lanes: usize) -> Self {
        Self(std::array::from_fn(|lane| if lane < lanes { 0.0 } else { f64::INFINITY }))
    }

    /// Puts a task on the lanes that are free first, and returns its start.
    #[inline(always)]
    pub fn serve(&mut self, ready: f64, cost: f64, width: u32) -> f64 {
        if width == 1 {
            let start = later(ready, self.0[0]);
            self.replace_first(start + cost);
            return start;
        }
        let start = self.0.into_iter().take(width as usize).fold(ready, later);
        (0..width).for_each(|_| self.replace_first(start + cost));
        start
    }

    #[inline(always)]
    fn replace_first(&mut self, end: f64) {
        let free = self.0;
        for lane in 0..MOST - 1 {
            let raised = later(free[lane], end);
            self.0[lane] = if raised < free[lane + 1] { raised } else { free[lane + 1] };
        }
        self.0[MOST - 1] = later(free[MOST - 1], end);
    }

    /// Notes a task whose times are known, on the lanes that were freed last before it. No end so far may be later.
    #[inline]
    pub fn follow(&mut self, lanes: usize, start: f64, end: f64, width: u32) {
        for _ in 0..width {
            let free = self.0;
            for lane in 0..MOST - 1 {
                self.0[lane] = if free[lane + 1] <= start { free[lane] } else { free[lane + 1] };
            }
            self.0[lanes - 1] = end;
        }
    }
}

/// A stable sort that is quick for a short list that is nearly in order.
#[inline]
pub(super) fn sort_nearly<T: Copy>(items: &mut [T], key: impl Fn(&T) -> f64) {
    if items.len() > 256 {
        return items.sort_by(|a, b| key(a).total_cmp(&key(b)));
    }
    for next in 1..items.len() {
        let (item, mut at) = (items[next], next);
        while at > 0 && key(&items[at - 1]) > key(&item) {
            items[at] = items[at - 1];
            at -= 1;
        }
        items[at] = item;
    }
}
