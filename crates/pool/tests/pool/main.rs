//! The pool, through its public interface.

mod cancelling;
mod fairness;
mod loops;
mod streams;
mod waiting;

fn workers(count: usize) -> pool::Pool {
    pool::Pool::builder().workers(count).build().unwrap()
}

/// Calls `leaf` 2 to the `depth` times.
fn tree(pool: &pool::Pool, depth: u32, leaf: &(impl Fn() + Sync)) {
    match depth {
        0 => leaf(),
        _ => _ = pool.join(|| tree(pool, depth - 1, leaf), || tree(pool, depth - 1, leaf)),
    }
}
