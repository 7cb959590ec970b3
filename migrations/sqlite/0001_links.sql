-- Times are microseconds since 1970. The Postgres schema has the same tables and columns.

-- What was fixed at first start.
CREATE TABLE installation (
    only_row INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    secret BLOB NOT NULL,
    mapping TEXT NOT NULL
) STRICT;

-- A plain create touches only indexes that grow at their end.
CREATE TABLE links (
    id INTEGER PRIMARY KEY, -- the domain above a 48-bit number, which most codes decode to
    code TEXT NOT NULL,
    url TEXT NOT NULL,
    owner INTEGER NOT NULL,
    creator INTEGER NOT NULL, -- the key that made it
    created_at INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    is_alias INTEGER NOT NULL,
    is_deleted INTEGER NOT NULL,
    fingerprint INTEGER, -- set while the link may be reused
    details TEXT, -- JSON
    title TEXT, -- in lower case, for searches
    words TEXT -- likewise the tags, and the code if it is not ASCII
) STRICT;
-- store/list.rs repeats these conditions. The admin's links and the default domain's are left out of
-- the last two, so that an installation without other owners and domains pays nothing.
CREATE INDEX links_by_age ON links (created_at) WHERE is_deleted <> 1;
CREATE INDEX links_by_owner ON links (owner, created_at) WHERE owner <> 0 AND is_deleted <> 1;
CREATE INDEX links_by_domain ON links (id >> 48, created_at) WHERE id >> 48 <> 0 AND is_deleted <> 1;

-- Codes that do not decode to an id.
CREATE TABLE aliases (
    domain INTEGER NOT NULL,
    code TEXT NOT NULL,
    link INTEGER NOT NULL,
    PRIMARY KEY (domain, code)
) STRICT, WITHOUT ROWID;

CREATE TABLE tags (
    tag TEXT NOT NULL,
    created_at INTEGER NOT NULL, -- the link's, so that a tag lists in order
    link INTEGER NOT NULL,
    generation INTEGER NOT NULL, -- so that a tag's statistics need not read its links
    PRIMARY KEY (tag, created_at, link)
) STRICT, WITHOUT ROWID;

-- What decides the state of each link that may be other than active.
CREATE TABLE states (
    created_at INTEGER NOT NULL,
    link INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    is_disabled INTEGER NOT NULL,
    starts_at INTEGER,
    expires_at INTEGER,
    max_clicks INTEGER,
    PRIMARY KEY (created_at, link)
) STRICT, WITHOUT ROWID;

-- One for each Idempotency-Key of the last 24 hours.
CREATE TABLE receipts (
    owner INTEGER NOT NULL,
    key TEXT NOT NULL,
    item INTEGER NOT NULL, -- the place in a batch
    request INTEGER NOT NULL, -- a hash of the body
    link INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (owner, key, item)
) STRICT, WITHOUT ROWID;
CREATE INDEX receipts_by_age ON receipts (created_at);

-- Every write updates this row last, which numbers commits in order and without gaps.
CREATE TABLE feed (
    head INTEGER NOT NULL,
    links INTEGER NOT NULL, -- rows in `links`
    bytes INTEGER NOT NULL, -- all that was ever written to the outbox
    edits_floor INTEGER NOT NULL -- `edits` is complete after this version
) STRICT;
INSERT INTO feed VALUES (0, 0, 0, 0);

CREATE TABLE outbox (
    version INTEGER PRIMARY KEY,
    created_at INTEGER NOT NULL,
    bytes INTEGER NOT NULL, -- `feed.bytes` after this row
    changes BLOB NOT NULL, -- for the nodes
    events BLOB NOT NULL -- for Kafka
) STRICT;

-- How far Kafka has the outbox. While the row exists, nothing past it is trimmed.
CREATE TABLE flushed (
    only_row INTEGER PRIMARY KEY,
    version INTEGER NOT NULL,
    bytes INTEGER NOT NULL
) STRICT;

-- The latest edits, by which a node that starts tells which copies in Redis still hold.
CREATE TABLE edits (
    version INTEGER NOT NULL,
    domain INTEGER NOT NULL,
    code TEXT NOT NULL
) STRICT;
CREATE INDEX edits_by_version ON edits (version);

CREATE TABLE sequences (
    name TEXT PRIMARY KEY,
    next INTEGER NOT NULL
) STRICT;

CREATE TABLE pools (
    name TEXT PRIMARY KEY,
    is_stopped INTEGER NOT NULL DEFAULT 0,
    clears INTEGER NOT NULL DEFAULT 0,
    generated INTEGER NOT NULL DEFAULT 0,
    batches INTEGER NOT NULL DEFAULT 0,
    busy_micros INTEGER NOT NULL DEFAULT 0,
    generated_at INTEGER
) STRICT;

-- Codes made ahead of need. Whoever deletes a row may use its codes.
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY,
    pool TEXT NOT NULL,
    size INTEGER NOT NULL,
    codes TEXT NOT NULL
) STRICT;
CREATE INDEX blocks_by_pool ON blocks (pool, id, size);

-- Jobs that one node does at a time.
CREATE TABLE leases (
    job TEXT PRIMARY KEY,
    holder INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

-- Each change to a link after its making.
CREATE TABLE history (
    link INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    at INTEGER NOT NULL,
    key INTEGER NOT NULL,
    changes TEXT NOT NULL, -- JSON
    PRIMARY KEY (link, revision)
) STRICT, WITHOUT ROWID;

-- The redirects of links that have a click limit.
CREATE TABLE spent (
    link INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    clicks INTEGER NOT NULL,
    PRIMARY KEY (link, generation)
) STRICT, WITHOUT ROWID;

CREATE TABLE owners (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
) STRICT;
INSERT INTO owners VALUES (0, 'admin'), (1, 'anonymous');

CREATE TABLE keys (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    owner INTEGER NOT NULL,
    role TEXT NOT NULL, -- JSON
    secret BLOB NOT NULL, -- SHA-256 of the key
    rate_limit TEXT,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    revoked_at INTEGER
) STRICT;
CREATE UNIQUE INDEX keys_by_name ON keys (name) WHERE revoked_at IS NULL;

CREATE TABLE domains (
    id INTEGER PRIMARY KEY,
    host TEXT NOT NULL UNIQUE,
    is_removed INTEGER NOT NULL,
    home_url TEXT,
    not_found_url TEXT,
    expired_url TEXT
) STRICT;
-- The default domain's host comes from the base URL.
INSERT INTO domains (id, host, is_removed) VALUES (0, '', 0);

CREATE TABLE blocked_hosts (
    host TEXT PRIMARY KEY,
    reason TEXT,
    created_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
