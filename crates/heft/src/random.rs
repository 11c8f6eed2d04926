/// Our own few lines of wyrand, so that a seed's plans do not change with a dependency's version.
#[derive(Clone, Debug)]
pub(crate) struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Self(seed).bits())
    }

    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0xa076_1d64_78bd_642f);
        let product = u128::from(self.0) * u128::from(self.0 ^ 0xe703_7ed1_a0b4_28db);
        (product >> 64) as u64 ^ product as u64
    }

    /// From 0 up to, but not including, 1.
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// About exponential, with mean 1. The logarithm is read off a float's bits, which is quick, and
    /// the same on every platform.
    #[inline]
    pub fn exponential(&mut self) -> f64 {
        let bits = 1.0_f64.to_bits() - (1.0 - self.unit()).to_bits();
        bits as f64 * (std::f64::consts::LN_2 / (1_u64 << 52) as f64)
    }

    /// From 0 up to, but not including, `count`.
    #[inline]
    pub fn below(&mut self, count: usize) -> usize {
        (((self.bits() >> 32) * count as u64) >> 32) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|last| items.swap(last, self.below(last + 1)));
    }

    /// One of some items, of which there must be one.
    #[inline]
    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

/// The temperature at `progress`, from 0 to 1, of a fall from `hot` to `cold` that is about
/// geometric. Unlike `powf`, it is the same on every platform.
pub(crate) fn fall(hot: f64, cold: f64, progress: f64) -> f64 {
    f64::from_bits(hot.to_bits() - ((hot.to_bits() - cold.to_bits()) as f64 * progress.min(0.999)) as u64)
}
