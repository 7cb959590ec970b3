-- The SQLite schemas explain each table and column. Nodes go on serving while this runs, so it
-- locks tables in the order in which they write them, and only after its one slow statement.

UPDATE receipts SET request = 0 WHERE (owner, key) IN (
    SELECT receipts.owner, key FROM receipts JOIN links ON links.id = link
    WHERE details LIKE '%"password_hash"%'
);

-- Behind a long reader, such as pg_dump, waiting for a lock would stop the cluster. It is tried again.
SET LOCAL lock_timeout = '500ms';

ALTER TABLE installation ADD COLUMN identity TEXT;

-- A node of the first release would drop the newer fields in an edit. It raises `revision` and
-- leaves `extended_at`, so this refuses its commit. No row needs checking, since all have NULL.
ALTER TABLE links ADD COLUMN extended_at BIGINT,
    ADD CONSTRAINT needs_a_newer_hopwire CHECK (extended_at = revision) NOT VALID;

ALTER TABLE receipts ADD COLUMN generation BIGINT NOT NULL DEFAULT 0;

-- While any snapshot is open, these tables keep every version of their one row. Through these
-- indexes, the newest is the first that is met. Truncating `feed` would lock it.
ALTER TABLE feed DROP CONSTRAINT feed_pkey, ADD PRIMARY KEY (head), SET (vacuum_truncate = false);
CREATE INDEX flushed_by_version ON flushed (version);

CREATE TABLE submissions (
    link BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    token BIGINT NOT NULL,
    click BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (link, generation, token)
);
CREATE INDEX submissions_by_age ON submissions (created_at);

-- Batches that Kafka has taken, until they are counted or found to be lost.
CREATE TABLE click_deliveries (
    stream BIGINT NOT NULL,
    number BIGINT NOT NULL,
    clicks BIGINT NOT NULL,
    kafka_partition BIGINT NOT NULL,
    kafka_offset BIGINT NOT NULL,
    sent_at BIGINT NOT NULL,
    PRIMARY KEY (stream, number)
);
CREATE INDEX click_deliveries_by_age ON click_deliveries (sent_at);

CREATE TABLE sessions (
    token BYTEA PRIMARY KEY,
    key BIGINT NOT NULL,
    seal BYTEA NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_key ON sessions (key, expires_at);
CREATE INDEX sessions_by_age ON sessions (expires_at);
