-- Times are quarters of an hour since 1970. Both databases have the same tables and columns.

-- Counts the changes to the root of the tree of runs, and to each branch. A change commits only on
-- top of the one before, and a reader can tell that one came between its queries.
CREATE TABLE click_revisions (
    branch INTEGER PRIMARY KEY,
    revision INTEGER NOT NULL
) STRICT;

-- For each stream of batches, the numbers that have been counted.
CREATE TABLE click_streams (
    stream INTEGER PRIMARY KEY,
    seen BLOB NOT NULL
) STRICT;

-- Clicks that are not yet in a link's rollups, many links to a row.
CREATE TABLE click_runs (
    id INTEGER PRIMARY KEY,
    node INTEGER NOT NULL,
    oldest INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    links BLOB NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX click_runs_by_node ON click_runs (node, oldest, bytes);

-- `kind` is the number of quarter-hours that a rollup covers, or 0 for a day of the series.
CREATE TABLE click_rollups (
    link INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    start INTEGER NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (link, generation, kind, start)
) STRICT;
CREATE INDEX click_rollups_by_age ON click_rollups (kind, start);

-- A link's clicks that have left the runs.
CREATE TABLE click_totals (
    link INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    clicks INTEGER NOT NULL,
    PRIMARY KEY (link, generation)
) STRICT, WITHOUT ROWID;
