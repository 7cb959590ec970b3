-- A receipt is for one life of a code.
ALTER TABLE receipts ADD COLUMN generation INTEGER NOT NULL DEFAULT 0;

-- Their quick hash of the request would give its password away. 0 matches any request.
UPDATE receipts SET request = 0 WHERE (owner, key) IN (
    SELECT receipts.owner, key FROM receipts JOIN links ON links.id = link
    WHERE details LIKE '%"password_hash"%'
);

-- The revision, while `details` has a field that the first release does not know. Postgres checks it.
ALTER TABLE links ADD COLUMN extended_at INTEGER;

-- Which file or database this is. A copy has its original's here, and so gives itself away.
ALTER TABLE installation ADD COLUMN identity TEXT;

-- The forms that have spent a click in the last minutes, so that sending one again spends none.
CREATE TABLE submissions (
    link INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    token INTEGER NOT NULL,
    click INTEGER NOT NULL, -- which of the link's clicks it took
    created_at INTEGER NOT NULL,
    PRIMARY KEY (link, generation, token)
) STRICT, WITHOUT ROWID;
CREATE INDEX submissions_by_age ON submissions (created_at);

-- Who is signed in to the console. No cookie can be worked out from a row.
CREATE TABLE sessions (
    token BLOB PRIMARY KEY, -- SHA-256 of the cookie's value
    key INTEGER NOT NULL,
    seal BLOB NOT NULL, -- a hash of the cookie's value and the key's hash, so that a new secret ends it
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX sessions_by_key ON sessions (key, expires_at);
CREATE INDEX sessions_by_age ON sessions (expires_at);
