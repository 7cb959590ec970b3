use std::collections::VecDeque;
use std::time::Duration;

use hdrhistogram::Histogram;

use super::Block;
use crate::code::Code;

/// One worker's codes.
#[derive(Default)]
pub struct LocalPool {
    blocks: VecDeque<Block>,
    /// Bytes of the first block that have been handed out.
    spent: usize,
    returned: Vec<Code>,
    len: usize,
}

impl LocalPool {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn take(&mut self) -> Option<Code> {
        self.len = self.len.checked_sub(1)?;
        if let Some(code) = self.returned.pop() {
            return Some(code);
        }
        let rest = &self.blocks[0].as_text()[self.spent..];
        let end = rest
            .bytes()
            .position(|byte| byte == b' ')
            .expect("a space follows each code");
        let code = Code::trusted(&rest[..end]);
        self.spent += end + 1;
        if end + 1 == rest.len() {
            self.blocks.pop_front();
            self.spent = 0;
        }
        Some(code)
    }

    pub fn add(&mut self, block: Block) {
        if !block.is_empty() {
            self.len += block.len();
            self.blocks.push_back(block);
        }
    }

    /// Takes back a code that surely belongs to no link. It is the next to go out.
    pub fn give_back(&mut self, code: Code) {
        self.len += 1;
        self.returned.push(code);
    }

    pub fn drain(&mut self) -> Vec<Code> {
        std::iter::from_fn(|| self.take()).collect()
    }
}

/// How acquires have fared.
pub struct Usage {
    /// Codes that came from a local pool.
    pub pooled_codes: u64,
    /// Codes that were generated while the caller waited.
    pub spot_codes: u64,
    pub acquires: u64,
    /// Acquires that found too few codes in the local pool.
    pub fallbacks: u64,
    pub failures: u64,
    pub nanoseconds: Histogram<u64>,
}

impl Usage {
    /// Records `weight` acquires that each took this long.
    pub fn time(&mut self, elapsed: Duration, weight: u64) {
        self.nanoseconds
            .saturating_record_n(elapsed.as_nanos() as u64, weight);
    }

    pub fn add(&mut self, other: &Self) {
        self.pooled_codes += other.pooled_codes;
        self.spot_codes += other.spot_codes;
        self.acquires += other.acquires;
        self.fallbacks += other.fallbacks;
        self.failures += other.failures;
        self.nanoseconds += &other.nanoseconds;
    }
}

impl Default for Usage {
    fn default() -> Self {
        let longest = Duration::from_secs(60).as_nanos() as u64;
        Self {
            pooled_codes: 0,
            spot_codes: 0,
            acquires: 0,
            fallbacks: 0,
            failures: 0,
            nanoseconds: Histogram::new_with_max(longest, 2).expect("the bounds are valid"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hands_out_each_code_once_in_order() {
        let mut pool = LocalPool::default();
        for codes in [&["a", "地图"][..], &[], &["long-offered-code"]] {
            pool.add(codes.iter().collect());
        }
        let first = pool.take().unwrap();
        assert_eq!((first.as_str(), pool.len()), ("a", 2));
        pool.give_back(first);
        assert_eq!(
            pool.drain(),
            ["a", "地图", "long-offered-code"].map(Code::trusted)
        );
        assert_eq!(pool.take(), None);
    }
}
