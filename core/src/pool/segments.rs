use std::ops::Range;

/// Ids reserved in the store: the segment in use, and the next one, fetched before it is needed.
#[derive(Debug, Default)]
pub struct Segments {
    current: Range<u64>,
    next: Range<u64>,
}

impl Segments {
    /// Up to `count` ids. None means that both segments are spent.
    pub fn take(&mut self, count: u64) -> Option<Range<u64>> {
        if self.current.is_empty() {
            self.current = std::mem::take(&mut self.next);
        }
        let start = self.current.start;
        self.current.start = self.current.end.min(start + count);
        Some(start..self.current.start).filter(|ids| !ids.is_empty())
    }

    /// Whether there is room for [`Segments::supply`].
    pub fn wants_next(&self) -> bool {
        self.next.is_empty()
    }

    pub fn supply(&mut self, ids: Range<u64>) {
        debug_assert!(self.wants_next());
        self.next = ids;
    }

    /// The ids that were reserved last and are still unused, so that they can be given back.
    pub fn drain_tail(&mut self) -> Range<u64> {
        let Self { current, next } = std::mem::take(self);
        match next {
            _ if next.is_empty() => current,
            _ if current.end == next.start => current.start..next.end,
            _ => next,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn asks_for_the_next_segment_while_the_current_one_lasts() {
        let mut segments = Segments::default();
        assert_eq!(segments.take(1), None);
        segments.supply(0..10);
        assert_eq!(segments.take(4), Some(0..4));
        assert!(segments.wants_next());
        segments.supply(50..60);
        assert_eq!(segments.take(8), Some(4..10));
        assert!(!segments.wants_next());
        assert_eq!(segments.take(20), Some(50..60));
        assert_eq!(segments.take(1), None);
    }

    #[test]
    fn gives_back_only_ids_of_its_own() {
        for (next, tail) in [(10..20, 4..20), (50..60, 50..60)] {
            let mut segments = Segments {
                current: 4..10,
                next,
            };
            assert_eq!(segments.drain_tail(), tail);
            assert_eq!(segments.take(1), None);
        }
    }
}
