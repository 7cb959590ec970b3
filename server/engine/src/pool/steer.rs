//! What an operator can do to a pool.

use ahash::HashSet;
use hopwire_core::pool::LocalPool;
use hopwire_core::{Code, ErrorKind, Result};

use super::Pool;
use crate::pool::PoolSettings;

impl Pool {
    /// Adds codes that a user offered to the shared tier, and returns those that are in use.
    pub async fn offer(&self, mut codes: Vec<Code>) -> Result<HashSet<Code>> {
        self.check_room(codes.len() as u64).await?;
        let in_use = HashSet::from_iter(self.unusable_of(codes.clone()).await?);
        codes.retain(|code| !in_use.contains(code));
        self.shared.offer(&codes).await?;
        self.was_filled.notify_one();
        Ok(in_use)
    }

    /// Empties the shared tier and this node's local pools. Other nodes follow at their next check.
    pub async fn clear(&self) -> Result<()> {
        let _turn = self.turn.write().await;
        self.shared.clear().await?;
        self.clear_locals();
        self.wants_generation.notify_one();
        Ok(())
    }

    pub fn clear_locals(&self) {
        self.locals
            .iter()
            .for_each(|local| local.0.lock().codes = LocalPool::default());
    }

    /// Stops or starts background generation, for the whole cluster.
    pub async fn set_stopped(&self, is_stopped: bool) -> Result<()> {
        let _turn = self.turn.write().await;
        self.store.stop_pool(&self.shared.key, is_stopped).await?;
        self.wants_generation.notify_one();
        Ok(())
    }

    /// Whether the shared tier can take `count` more codes.
    pub(super) async fn check_room(&self, count: u64) -> Result<()> {
        let conflict = |detail| Err(ErrorKind::Conflict.because(detail));
        if !self.settings.enabled {
            return conflict(format!(
                "the pool `{}` is not enabled, so it holds no codes",
                self.name
            ));
        }
        let most = 2 * PoolSettings::MOST_CODES;
        if self.shared.refresh().await?.codes + count > most {
            return conflict(format!("a pool holds at most {most} codes"));
        }
        Ok(())
    }
}
