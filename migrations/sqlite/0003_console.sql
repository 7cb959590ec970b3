-- Who is signed in to the console.
CREATE TABLE sessions (
    token BLOB PRIMARY KEY, -- SHA-256 of the cookie's value
    key INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
