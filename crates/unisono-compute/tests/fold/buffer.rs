//! Values at a chosen alignment, between guard bytes.

const GUARD: u8 = 0xA5;
const LINE: usize = 64;

pub(crate) struct Buffer {
    memory: Vec<u8>,
    start: usize,
    end: usize,
    width: usize,
}

impl Buffer {
    /// Stores `width` bytes of each value, from `offset` bytes into a cache line.
    pub(crate) fn new(values: &[u64], width: usize, offset: usize) -> Self {
        let mut memory = vec![GUARD; values.len() * width + 8 * LINE];
        let start = memory.as_ptr().addr().wrapping_neg() % LINE + LINE + offset;
        let end = start + values.len() * width;
        for (slot, value) in memory[start..end].chunks_mut(width).zip(values) {
            slot.copy_from_slice(&value.to_le_bytes()[..width]);
        }
        Self { memory, start, end, width }
    }

    pub(crate) fn address(&mut self) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add(self.start)
    }

    /// What it holds now. Panics if anything was written around that.
    pub(crate) fn values(&self) -> Vec<u64> {
        let mut guards = self.memory[..self.start].iter().chain(&self.memory[self.end..]);
        assert!(guards.all(|&byte| byte == GUARD), "a write went outside its target");
        let value = |slot: &[u8]| slot.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
        self.memory[self.start..self.end].chunks(self.width).map(value).collect()
    }
}
