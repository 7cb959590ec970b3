//! One load a code, however many requests wait for it.

use dashmap::{DashMap, Entry};
use smallvec::SmallVec;
use tokio::sync::oneshot;

use crate::link::LinkKey;

pub struct Flights<T> {
    waiting: DashMap<LinkKey, SmallVec<oneshot::Sender<T>, 1>, ahash::RandomState>,
}

impl<T> Default for Flights<T> {
    fn default() -> Self {
        Self {
            waiting: DashMap::default(),
        }
    }
}

impl<T: Clone> Flights<T> {
    /// Waits for the load of `key`. The first to ask also gets the duty to carry it out.
    pub fn join<'a>(&'a self, key: &LinkKey) -> (oneshot::Receiver<T>, Option<Flight<'a, T>>) {
        let (sender, receiver) = oneshot::channel();
        match self.waiting.entry(key.clone()) {
            Entry::Occupied(mut waiters) => {
                waiters.get_mut().push(sender);
                (receiver, None)
            }
            Entry::Vacant(place) => {
                place.insert([sender].into());
                (
                    receiver,
                    Some(Flight {
                        flights: self,
                        key: key.clone(),
                        result: None,
                    }),
                )
            }
        }
    }
}

/// The duty to load one key. Dropped without a result, it still frees those who wait.
pub struct Flight<'a, T: Clone> {
    flights: &'a Flights<T>,
    key: LinkKey,
    result: Option<T>,
}

impl<T: Clone> Flight<'_, T> {
    pub fn key(&self) -> &LinkKey {
        &self.key
    }

    pub fn land(mut self, result: T) {
        self.result = Some(result);
    }
}

impl<T: Clone> Drop for Flight<'_, T> {
    fn drop(&mut self) {
        let waiters = self.flights.waiting.remove(&self.key);
        if let (Some((_, waiters)), Some(result)) = (waiters, self.result.take()) {
            let results = std::iter::repeat_n(result, waiters.len());
            for (waiter, result) in waiters.into_iter().zip(results) {
                // A waiter whose client has left needs no answer.
                let _ = waiter.send(result);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use oneshot::error::TryRecvError;

    use super::*;
    use crate::link::Link;

    #[test]
    fn waiters_share_one_result_and_the_next_request_loads_anew() {
        let (flights, key) = (Flights::default(), Link::example(1, "a", "").key());
        let (waiters, duties): (Vec<_>, Vec<_>) = (0..1_000).map(|_| flights.join(&key)).unzip();
        let mut duties: Vec<_> = duties.into_iter().flatten().collect();
        assert_eq!(duties.len(), 1);
        duties.remove(0).land(7);
        assert!(
            waiters
                .into_iter()
                .all(|mut waiter| waiter.try_recv() == Ok(7))
        );
        assert!(flights.join(&key).1.is_some());
    }

    #[test]
    fn a_dropped_duty_frees_its_waiters() {
        let (flights, key) = (Flights::<u8>::default(), Link::example(1, "a", "").key());
        let (leader, (mut waiter, _)) = (flights.join(&key), flights.join(&key));
        assert_eq!(waiter.try_recv(), Err(TryRecvError::Empty));
        drop(leader);
        assert_eq!(waiter.try_recv(), Err(TryRecvError::Closed));
    }
}
