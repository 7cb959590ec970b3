CREATE TABLE sessions (
    token BYTEA PRIMARY KEY,
    key BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
