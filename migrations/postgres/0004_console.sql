-- The SQLite schema explains each column.
CREATE TABLE sessions (
    token BYTEA PRIMARY KEY,
    key BIGINT NOT NULL,
    seal BYTEA NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_key ON sessions (key, expires_at);
CREATE INDEX sessions_by_age ON sessions (expires_at);
