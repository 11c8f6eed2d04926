use std::hash::Hash;

use hashbrown::HashSet;

/// The nodes that `next` leads to from `starts`, each after those that it leads to itself.
/// This keeps its own stack, so a long chain needs no deep one.
///
/// ```
/// let halves = taskgraph::post_order([12, 7], |n: u32| (n > 1).then_some(n / 2).into_iter());
/// assert_eq!(halves, [1, 3, 6, 12, 7]);
/// ```
pub fn post_order<T: Copy + Eq + Hash, I: Iterator<Item = T>>(
    starts: impl IntoIterator<Item = T>,
    next: impl Fn(T) -> I,
) -> Vec<T> {
    let mut seen = HashSet::new();
    let mut order = Vec::new();
    let mut path = Vec::new();
    for start in starts {
        if seen.insert(start) {
            path.push((start, next(start)));
        }
        while let Some((node, rest)) = path.last_mut() {
            match rest.find(|&other| seen.insert(other)) {
                Some(other) => path.push((other, next(other))),
                None => {
                    order.push(*node);
                    path.pop();
                }
            }
        }
    }
    order
}
