-- The installation whose links these clicks belong to.
CREATE TABLE click_installation (
    only_row INTEGER PRIMARY KEY,
    name TEXT NOT NULL
) STRICT;

-- Batches that Kafka has taken, until they are counted or found to be lost.
CREATE TABLE click_deliveries (
    stream INTEGER NOT NULL,
    number INTEGER NOT NULL,
    clicks INTEGER NOT NULL,
    kafka_partition INTEGER NOT NULL,
    kafka_offset INTEGER NOT NULL,
    sent_at INTEGER NOT NULL,
    PRIMARY KEY (stream, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX click_deliveries_by_age ON click_deliveries (sent_at);
