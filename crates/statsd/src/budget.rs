//! The memory of contexts, values and waiting lines.

use crate::loss::Loss;

#[derive(Debug)]
pub struct Budget {
    pub limit: usize,
    pub used: usize,
}

impl Budget {
    pub fn take(&mut self, bytes: usize) -> Result<(), Loss> {
        self.check(bytes, self.limit).map(|()| self.used += bytes)
    }

    /// For what grows with every line. It leaves an eighth free, so that a flood of it stops no counter or gauge.
    #[inline]
    pub fn check_spare(&self, bytes: usize) -> Result<(), Loss> {
        self.check(bytes, self.limit - self.limit / 8)
    }

    #[inline]
    fn check(&self, bytes: usize, limit: usize) -> Result<(), Loss> {
        if self.used + bytes <= limit { Ok(()) } else { Err(Loss::MemoryLimit) }
    }
}
