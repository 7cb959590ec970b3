-- Who is signed in to the console. No cookie can be worked out from a row.
CREATE TABLE sessions (
    token BLOB PRIMARY KEY, -- SHA-256 of the cookie's value
    key INTEGER NOT NULL,
    seal BLOB NOT NULL, -- a hash of the cookie's value and the key's hash, so that a new secret ends it
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX sessions_by_key ON sessions (key, expires_at);
CREATE INDEX sessions_by_age ON sessions (expires_at);
