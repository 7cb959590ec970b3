//! A list with a copy of each of a pool's blocks.

use hopwire_core::pool::Block;

use super::Redis;
use crate::StoredBlock;

pub struct BlockList {
    redis: &'static Redis,
    name: String,
}

impl BlockList {
    /// Blocks in one command.
    pub const BLOCKS_A_PUSH: usize = 100;

    pub fn new(redis: &'static Redis, pool: &str) -> Self {
        Self {
            redis,
            name: format!("{}:pool:{pool}", redis.prefix),
        }
    }

    pub fn is_up(&self) -> bool {
        self.redis.is_up()
    }

    /// 0 if Redis does not answer.
    pub async fn count(&self) -> u64 {
        let length = self.redis.run(redis::pipe().llen(&self.name)).await;
        length.map_or(0, |(length,)| length)
    }

    /// False if Redis does not answer.
    pub async fn clear(&self) -> bool {
        self.redis
            .run::<()>(redis::pipe().del(&self.name))
            .await
            .is_some()
    }

    pub async fn push(&self, blocks: &[StoredBlock]) {
        let item = |block: &StoredBlock| format!("{}:{}", block.id, block.codes.as_text());
        for chunk in blocks.chunks(Self::BLOCKS_A_PUSH) {
            let items = Vec::from_iter(chunk.iter().map(item));
            self.redis
                .run::<()>(redis::pipe().rpush(&self.name, items))
                .await;
        }
    }

    pub async fn pop(&self, count: usize) -> Vec<StoredBlock> {
        let mut pop = redis::pipe();
        let items = self
            .redis
            .run(pop.cmd("LPOP").arg(&self.name).arg(count))
            .await;
        let (items,): (Option<Vec<String>>,) = items.unwrap_or_default();
        let parse = |item: String| {
            let (id, codes) = item
                .split_once(':')
                .filter(|(_, codes)| codes.ends_with(' '))?;
            Some(StoredBlock {
                id: id.parse().ok()?,
                codes: Block::from_text(codes.into()),
            })
        };
        items.into_iter().flatten().filter_map(parse).collect()
    }
}
