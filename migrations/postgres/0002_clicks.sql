-- Times are quarters of an hour since 1970. Both databases have the same tables and columns.

-- Counts the changes to the root of the tree of runs, and to each branch. A change commits only on
-- top of the one before, and a reader can tell that one came between its queries.
CREATE TABLE click_revisions (
    branch bigint PRIMARY KEY,
    revision bigint NOT NULL
);

-- For each stream of batches, the numbers that have been counted.
CREATE TABLE click_streams (
    stream bigint PRIMARY KEY,
    seen bytea NOT NULL
);

-- Clicks that are not yet in a link's rollups, many links to a row.
CREATE TABLE click_runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    node bigint NOT NULL,
    oldest bigint NOT NULL,
    bytes bigint NOT NULL,
    links bytea NOT NULL,
    body bytea NOT NULL
);
CREATE INDEX click_runs_by_node ON click_runs (node, oldest, bytes);

-- `kind` is the number of quarter-hours that a rollup covers, or 0 for a day of the series.
CREATE TABLE click_rollups (
    link bigint NOT NULL,
    generation bigint NOT NULL,
    kind bigint NOT NULL,
    start bigint NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (link, generation, kind, start)
);
CREATE INDEX click_rollups_by_age ON click_rollups (kind, start);

-- A link's clicks that have left the runs.
CREATE TABLE click_totals (
    link bigint NOT NULL,
    generation bigint NOT NULL,
    clicks bigint NOT NULL,
    PRIMARY KEY (link, generation)
);

-- These are packed already, and trying to compress them costs more than writing them.
ALTER TABLE click_runs ALTER links SET STORAGE EXTERNAL, ALTER body SET STORAGE EXTERNAL;
ALTER TABLE click_rollups ALTER body SET STORAGE EXTERNAL;
