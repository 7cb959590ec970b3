//! The tier that all nodes share: blocks in the store, each with a copy in a Redis list.
//!
//! Redis only suggests. A restored snapshot or a retried push repeats blocks, so a block belongs
//! to the node that deletes its row and to no other.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use ahash::HashSet;
use hopwire_core::pool::{Block, Usage};
use hopwire_core::{Code, Result};
use hopwire_store::redis::{BlockList, Redis};
use hopwire_store::{PoolState, Store, StoreError, StoredBlock};
use parking_lot::Mutex;

use super::Sequence;

/// A list that is further behind the table than this is soon copied anew.
const MOST_STALE_POPS: usize = 16;
/// Blocks are leased in order of id, and those below this were put back.
const FIRST_NEW_BLOCK: u64 = 1 << 62;

pub struct Shared {
    store: &'static Store,
    /// The pool's name in the store.
    pub key: String,
    pub list: Option<BlockList>,
    block_codes: usize,
    block_ids: &'static Sequence,
    /// As of the last refresh.
    pub state: Mutex<PoolState>,
    /// Set when another node has cleared the pool.
    pub was_cleared: AtomicBool,
    pub listed_blocks: AtomicU64,
    pub from_redis: Mutex<Usage>,
    pub from_table: Mutex<Usage>,
}

impl Shared {
    pub async fn open(
        store: &'static Store,
        redis: Option<&'static Redis>,
        key: String,
        block_codes: u64,
        block_ids: &'static Sequence,
    ) -> Result<Self, StoreError> {
        store.add_pool(&key).await?;
        Ok(Self {
            store,
            list: redis.map(|redis| BlockList::new(redis, &key)),
            state: store.pool_state(&key).await?.into(),
            key,
            block_codes: block_codes as usize,
            block_ids,
            was_cleared: false.into(),
            listed_blocks: 0.into(),
            from_redis: Mutex::default(),
            from_table: Mutex::default(),
        })
    }

    pub async fn refresh(&self) -> Result<PoolState, StoreError> {
        if let Some(list) = &self.list {
            self.listed_blocks.store(list.count().await, Relaxed);
        }
        let state = self.store.pool_state(&self.key).await?;
        let known = &mut *self.state.lock();
        self.was_cleared
            .fetch_or(state.clears > known.clears, Relaxed);
        *known = PoolState {
            clears: state.clears.max(known.clears),
            ..state
        };
        Ok(state)
    }

    /// Takes up to `count` blocks: through Redis, or else straight from the table.
    pub async fn lease(&self, count: usize) -> Result<Vec<Block>, StoreError> {
        let began = Instant::now();
        let mut blocks = self.lease_listed(count).await?;
        let tier = if blocks.is_empty() {
            blocks = self.store.take_blocks(&self.key, count).await?;
            &self.from_table
        } else {
            &self.from_redis
        };
        let blocks = Vec::from_iter(blocks.into_iter().map(|block| block.codes));
        if !blocks.is_empty() {
            let usage = &mut *tier.lock();
            usage.acquires += 1;
            usage.pooled_codes += blocks.iter().map(|block| block.len() as u64).sum::<u64>();
            usage.time(began.elapsed(), 1);
        }
        Ok(blocks)
    }

    /// Pops past copies of blocks that are gone. Turning to the table instead would take the very
    /// blocks that are listed next, and the list would stay behind for good.
    async fn lease_listed(&self, count: usize) -> Result<Vec<StoredBlock>, StoreError> {
        let store = self.store;
        for _ in 0..MOST_STALE_POPS {
            // What is popped and cannot be claimed is lost to the list.
            let mut blocks = match &self.list {
                Some(list) if store.db.is_up() => list.pop(count).await,
                _ => Vec::new(),
            };
            if blocks.is_empty() {
                break;
            }
            let ids = blocks.iter().map(|block| block.id);
            let mut won = HashSet::from_iter(store.claim_blocks(ids).await?);
            // Each win counts once, though Redis may have listed a block twice.
            blocks.retain(|block| won.remove(&block.id));
            if !blocks.is_empty() {
                return Ok(blocks);
            }
        }
        Ok(Vec::new())
    }

    /// `made_in` is the time that generated blocks took.
    pub async fn add(&self, blocks: Vec<Block>, made_in: Option<Duration>) -> Result<()> {
        self.store(blocks, FIRST_NEW_BLOCK, made_in).await
    }

    pub async fn offer(&self, codes: &[Code]) -> Result<()> {
        self.add(self.blocks_of(codes), None).await
    }

    /// Takes back codes that were leased and not used. They go to the front of the table, so that
    /// sequential codes go on from about where they stopped.
    pub async fn put_back(&self, codes: &[Code]) -> Result<()> {
        self.store(self.blocks_of(codes), 0, None).await
    }

    pub async fn clear(&self) -> Result<(), StoreError> {
        self.store.clear_pool(&self.key).await?;
        if let Some(list) = &self.list {
            list.clear().await;
        }
        self.refresh().await?;
        self.was_cleared.store(false, Relaxed);
        Ok(())
    }

    /// Whether Redis was flushed, restored or away, as of the last refresh. Leases under way make
    /// the two counts differ a little at any time.
    pub fn is_list_stale(&self) -> bool {
        let (listed, stored) = (self.listed_blocks.load(Relaxed), self.state.lock().blocks);
        self.list.as_ref().is_some_and(BlockList::is_up) && listed.abs_diff(stored) > stored / 4
    }

    /// Makes the list a copy of the table again.
    pub async fn relist(&self) -> Result<(), StoreError> {
        let Some(list) = &self.list else {
            return Ok(());
        };
        let mut next = list.clear().await.then_some(0);
        while let Some(first) = next {
            let blocks = self
                .store
                .scan_blocks(&self.key, first, BlockList::BLOCKS_A_PUSH)
                .await?;
            list.push(&blocks).await;
            next = blocks.last().map(|last| last.id + 1);
        }
        Ok(())
    }

    fn blocks_of(&self, codes: &[Code]) -> Vec<Block> {
        codes
            .chunks(self.block_codes)
            .map(|chunk| chunk.iter().map(Code::as_str).collect())
            .collect()
    }

    async fn store(
        &self,
        blocks: Vec<Block>,
        first_id: u64,
        made_in: Option<Duration>,
    ) -> Result<()> {
        let mut stored = Vec::new();
        for codes in blocks.into_iter().filter(|block| !block.is_empty()) {
            stored.push(StoredBlock {
                id: first_id + self.block_ids.take(1).await?.start,
                codes,
            });
        }
        if !stored.is_empty() {
            self.store.add_blocks(&self.key, &stored, made_in).await?;
            if let Some(list) = &self.list {
                list.push(&stored).await;
            }
        }
        Ok(())
    }
}
