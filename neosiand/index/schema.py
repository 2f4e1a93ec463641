"""The catalog's tables. The index is disposable: raising `VERSION` rebuilds it from the store.

`name` is a scope or a conversation id; the two cannot collide, as only a scope has a colon. Times are microseconds.
"""

VERSION = 6

TABLES = """
CREATE TABLE units(kind, name, path, stamp, problem, PRIMARY KEY (kind, name, path)) WITHOUT ROWID;
CREATE INDEX units_by_path ON units(path) WHERE path != '';
CREATE INDEX units_with_problems ON units(problem) WHERE problem IS NOT NULL;

-- The number by which the text index knows a scope or a conversation.
CREATE TABLE groups(id INTEGER PRIMARY KEY, name UNIQUE);

-- What search can find: a turn, a note or a message.
CREATE TABLE entries(id INTEGER PRIMARY KEY AUTOINCREMENT, type, name, path, turn, at, actor, checksum);
CREATE INDEX entries_by_place ON entries(name, path, turn);

CREATE TABLE documents(scope, path, kind, at, redacted, PRIMARY KEY (scope, path)) WITHOUT ROWID;
CREATE TABLE folders(scope, folder, notes, PRIMARY KEY (scope, folder)) WITHOUT ROWID;

CREATE TABLE sessions(scope, conversation, grp, at, record, PRIMARY KEY (scope, conversation)) WITHOUT ROWID;
CREATE INDEX sessions_by_time ON sessions(scope, at, grp);
CREATE INDEX sessions_by_age ON sessions(at);
CREATE INDEX sessions_by_conversation ON sessions(conversation);

CREATE TABLE lineage(scope, child, parent, path, PRIMARY KEY (scope, path, parent)) WITHOUT ROWID;
CREATE INDEX lineage_by_child ON lineage(child);

CREATE TABLE messages(
    scope, path, status, due, unread_from, unread_until, wake_from, about, record, PRIMARY KEY (path, scope)
);
CREATE INDEX messages_by_status ON messages(scope, status, due);
CREATE INDEX messages_by_subject ON messages(about) WHERE about IS NOT NULL;
CREATE INDEX messages_unread ON messages(unread_from, scope, unread_until) WHERE unread_from IS NOT NULL;
CREATE INDEX messages_to_wake ON messages(wake_from, scope) WHERE wake_from IS NOT NULL;

-- The latest rows to join the ledger, in the order that they came. A rebuilt index has a new stream.
CREATE TABLE news(sequence INTEGER PRIMARY KEY AUTOINCREMENT, type, at, event, actor, path, number, name);
CREATE TABLE news_stream AS SELECT lower(hex(randomblob(4))) AS stream, 0 AS open;

-- One row for each version, turn and erasure. `unit` is the path of the unit that it came from.
CREATE TABLE ledger(name, unit, at, event, actor, path, number, redacted, detail);
CREATE INDEX ledger_by_time ON ledger(name, at);
CREATE INDEX ledger_by_unit ON ledger(name, unit, number);
CREATE INDEX ledger_deletions ON ledger(at) WHERE event = 'deleted';

-- The files that a turn's tool calls name. `base` is the last part of the path.
CREATE TABLE touches(entry, path, base, changed, PRIMARY KEY (entry, path)) WITHOUT ROWID;
CREATE INDEX touches_by_name ON touches(base, changed);

-- Has a row from the moment that an erasure is indexed until no trace of it is left in the file.
CREATE TABLE unpurged(id INTEGER PRIMARY KEY);
"""
