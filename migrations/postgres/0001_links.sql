-- The SQLite schema explains each table. Every number is a BIGINT, so that one query serves both.

CREATE TABLE installation (
    only_row BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    secret BYTEA NOT NULL,
    mapping TEXT NOT NULL
);

-- The server fills in the method and adds the partitions, as chosen at first start.
CREATE TABLE links (
    id BIGINT PRIMARY KEY,
    owner BIGINT NOT NULL,
    creator BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    is_alias BIGINT NOT NULL,
    is_deleted BIGINT NOT NULL,
    fingerprint BIGINT,
    code TEXT COLLATE "C" NOT NULL,
    url TEXT COLLATE "C" NOT NULL,
    details TEXT,
    title TEXT COLLATE "C",
    words TEXT COLLATE "C"
) PARTITION BY {partitions};
CREATE INDEX links_by_age ON links (created_at, id) WHERE is_deleted <> 1;
CREATE INDEX links_by_owner ON links (owner, created_at, id) WHERE owner <> 0 AND is_deleted <> 1;
CREATE INDEX links_by_domain ON links ((id >> 48), created_at, id) WHERE id >> 48 <> 0 AND is_deleted <> 1;

CREATE TABLE aliases (
    domain BIGINT NOT NULL,
    code TEXT COLLATE "C" NOT NULL,
    link BIGINT NOT NULL,
    PRIMARY KEY (domain, code)
);

CREATE TABLE tags (
    tag TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    link BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    PRIMARY KEY (tag, created_at, link) INCLUDE (generation)
);

CREATE TABLE states (
    created_at BIGINT NOT NULL,
    link BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    is_disabled BIGINT NOT NULL,
    starts_at BIGINT,
    expires_at BIGINT,
    max_clicks BIGINT,
    PRIMARY KEY (created_at, link)
);

CREATE TABLE receipts (
    owner BIGINT NOT NULL,
    key TEXT COLLATE "C" NOT NULL,
    item BIGINT NOT NULL,
    request BIGINT NOT NULL,
    link BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (owner, key, item)
);
CREATE INDEX receipts_by_age ON receipts (created_at);

CREATE TABLE feed (
    only_row BIGINT PRIMARY KEY DEFAULT 0, -- logical replication needs a key
    head BIGINT NOT NULL,
    links BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    edits_floor BIGINT NOT NULL
);
INSERT INTO feed (head, links, bytes, edits_floor) VALUES (0, 0, 0, 0);

CREATE TABLE outbox (
    version BIGINT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    changes BYTEA NOT NULL,
    events BYTEA NOT NULL
);
-- These rows live for a minute, and compressing them would hold the feed's lock for longer.
ALTER TABLE outbox ALTER changes SET STORAGE EXTERNAL, ALTER events SET STORAGE EXTERNAL;

CREATE TABLE flushed (
    only_row BIGINT PRIMARY KEY,
    version BIGINT NOT NULL,
    bytes BIGINT NOT NULL
);

CREATE TABLE edits (
    version BIGINT NOT NULL,
    domain BIGINT NOT NULL,
    code TEXT NOT NULL
);
CREATE INDEX edits_by_version ON edits (version);

CREATE TABLE sequences (
    name TEXT PRIMARY KEY,
    next BIGINT NOT NULL
);

CREATE TABLE pools (
    name TEXT PRIMARY KEY,
    is_stopped BIGINT NOT NULL DEFAULT 0,
    clears BIGINT NOT NULL DEFAULT 0,
    generated BIGINT NOT NULL DEFAULT 0,
    batches BIGINT NOT NULL DEFAULT 0,
    busy_micros BIGINT NOT NULL DEFAULT 0,
    generated_at BIGINT
);

CREATE TABLE blocks (
    id BIGINT PRIMARY KEY,
    pool TEXT NOT NULL,
    size BIGINT NOT NULL,
    codes TEXT NOT NULL
);
-- Scrambled codes do not compress.
ALTER TABLE blocks ALTER codes SET STORAGE EXTERNAL;
CREATE INDEX blocks_by_pool ON blocks (pool, id);

CREATE TABLE leases (
    job TEXT PRIMARY KEY,
    holder BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE history (
    link BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    at BIGINT NOT NULL,
    key BIGINT NOT NULL,
    changes TEXT NOT NULL,
    PRIMARY KEY (link, revision)
);

CREATE TABLE spent (
    link BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    clicks BIGINT NOT NULL,
    PRIMARY KEY (link, generation)
);

CREATE TABLE owners (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
);
INSERT INTO owners VALUES (0, 'admin'), (1, 'anonymous');

CREATE TABLE keys (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    owner BIGINT NOT NULL,
    role TEXT NOT NULL,
    secret BYTEA NOT NULL,
    rate_limit TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT
);
CREATE UNIQUE INDEX keys_by_name ON keys (name) WHERE revoked_at IS NULL;

CREATE TABLE domains (
    id BIGINT PRIMARY KEY,
    host TEXT NOT NULL UNIQUE,
    is_removed BIGINT NOT NULL,
    home_url TEXT,
    not_found_url TEXT,
    expired_url TEXT
);
INSERT INTO domains (id, host, is_removed) VALUES (0, '', 0);

CREATE TABLE blocked_hosts (
    host TEXT COLLATE "C" PRIMARY KEY,
    reason TEXT,
    created_at BIGINT NOT NULL
);
