//! Made-up targets. They are on example domains, and are never visited.

use core::fmt::NumBuffer;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, LogNormal};

pub const MEDIAN_BYTES: usize = 70;

const SITES: [&str; 4] = [
    "https://www.example.com/",
    "https://news.example.org/",
    "https://shop.example.net/",
    "https://docs.example.com/",
];
const PATH: &[u8] = b"/articles/how-a-short-link-finds-its-way-home-in-a-few-microseconds\
    ?utm_source=newsletter&utm_medium=email&utm_campaign=spring-launch&utm_content=header-button\
    &utm_term=url-shortener&ref=home-page&lang=en-gb&variant=b&session=5f1c9a7e03d24b68a1e7c2d9\
    &from=weekly-digest&position=3&layout=wide&theme=dark&share=copy-link";

/// An endless series of distinct URLs whose lengths are log-normal, as real ones are.
pub struct Urls {
    /// Sets this series apart from all others.
    series: String,
    made: u64,
    random: Xoshiro256PlusPlus,
    length: LogNormal<f32>,
}

impl Urls {
    pub fn new(series: u64) -> Self {
        Self {
            series: format!("{series:x}-"),
            made: 0,
            random: Xoshiro256PlusPlus::seed_from_u64(series),
            length: LogNormal::new((MEDIAN_BYTES as f32).ln(), 0.4).expect("it is finite"),
        }
    }

    /// Appends the next URL, which needs no escaping in JSON.
    pub fn write(&mut self, out: &mut Vec<u8>) {
        let end = out.len() + self.length.sample(&mut self.random).round() as usize;
        out.extend_from_slice(SITES[self.made as usize % SITES.len()].as_bytes());
        out.extend_from_slice(self.series.as_bytes());
        out.extend_from_slice(self.made.format_into(&mut NumBuffer::new()).as_bytes());
        out.extend_from_slice(&PATH[..end.saturating_sub(out.len()).min(PATH.len())]);
        self.made += 1;
    }
}

impl Iterator for Urls {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let mut url = Vec::new();
        self.write(&mut url);
        String::from_utf8(url).ok()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn urls_are_distinct_normal_and_of_the_stated_median() {
        let mut urls: Vec<_> = Urls::new(u64::MAX).take(5_000).collect();
        urls.extend(Urls::new(1).take(5_000));
        assert_eq!(urls.iter().collect::<HashSet<_>>().len(), 10_000);
        for url in &urls {
            assert_eq!(url::Url::parse(url).unwrap().as_str(), url);
        }
        urls.sort_by_key(String::len);
        assert!(urls[5_000].len().abs_diff(MEDIAN_BYTES) <= 1);
    }
}
