-- Opsight's tables for ClickHouse. Run this on every server of the cluster "opsight"; see fleet.md.
--
-- A resend has the same keys and goes to the same shard, so FINAL counts each row once.
-- Times ending in _ns count from 1970. Text is bytes, and need not be UTF-8.

CREATE DATABASE IF NOT EXISTS opsight;

-- What was recorded: a row for each event of a slice or a roll-up, and for each of the latter's moments.
CREATE TABLE IF NOT EXISTS opsight.slices_shard (
	kind Enum8('slice' = 0, 'rollup' = 1, 'moment' = 2),
	is_long UInt8,              -- it takes more than a minute
	minute DateTime,            -- of its start
	host String,
	slice UInt64,               -- a hash of the file's identity, times and counts
	row UInt32,
	start_ns UInt64,
	end_ns UInt64,
	event UInt64,               -- a hash of all the slice's events, and in the low byte which of them
	event_name String,
	period UInt64,
	frequency UInt64,
	unit_mask UInt64,
	event_flags UInt32,
	depth UInt32,
	statistics Array(UInt64),   -- numbered as in format.md
	labels Array(String),       -- the host's, as KEY=VALUE
	recording UInt64,           -- a hash of the store's id and the boot's
	first_sequence UInt64,
	last_sequence UInt64,
	missed UInt64,              -- slices before it that could not be sent
	separate UInt8,
	has_cgroups UInt8,
	cpu_count UInt32,
	cpu_khz UInt32,
	cpu_model String
) ENGINE = ReplacingMergeTree PARTITION BY toDate(minute, 'UTC')
ORDER BY (kind, is_long, minute, host, slice, row);

-- The kinds 'slice' and 'rollup' are all samples with their stacks, and 'slice' and 'moment' are the
-- same samples in steps of ten seconds. A 'leaf' names the function of some that a roll-up folded.
CREATE TABLE IF NOT EXISTS opsight.samples_shard (
	kind Enum8('slice' = 0, 'rollup' = 1, 'moment' = 2, 'leaf' = 3),
	is_long UInt8,
	minute DateTime,
	host String,
	slice UInt64,
	row UInt32,
	start_ns UInt64,
	end_ns UInt64,
	event UInt64,
	app String,
	app_kind UInt8,
	comm String,
	cgroup String,
	tgid UInt32,
	tid UInt32,
	cpu UInt32,
	separate UInt8,
	image String,               -- of the innermost frame
	image_kind UInt8,
	stack Array(UInt64),        -- ids of frames, the outermost first
	samples UInt64,
	weight UInt64
) ENGINE = ReplacingMergeTree PARTITION BY toDate(minute, 'UTC')
ORDER BY (kind, is_long, minute, host, slice, row);

-- The names of the frames in a shard's samples of one day.
CREATE TABLE IF NOT EXISTS opsight.frames_shard (
	day DateTime,
	host String,                -- the last that sent it
	id UInt64,                  -- a hash of the rest
	image String,
	image_kind UInt8,
	symbol String,              -- not demangled
	inlined Array(String),      -- the innermost first
	flags UInt32,
	cause UInt32                -- why a stack was cut
) ENGINE = ReplacingMergeTree PARTITION BY toDate(day, 'UTC') ORDER BY id;

CREATE TABLE IF NOT EXISTS opsight.slices AS opsight.slices_shard
ENGINE = Distributed(opsight, opsight, slices_shard, cityHash64(host));

CREATE TABLE IF NOT EXISTS opsight.samples AS opsight.samples_shard
ENGINE = Distributed(opsight, opsight, samples_shard, cityHash64(host));

CREATE TABLE IF NOT EXISTS opsight.frames AS opsight.frames_shard
ENGINE = Distributed(opsight, opsight, frames_shard, cityHash64(host));
