/* The current session as upkeep sees it: each sealed file with its size and age. */
#pragma once

#include "libdb/odb_session.h"

struct odb_piece {
	struct odb_entry entry;
	/* On the disk; 0 once it has gone. */
	uint64_t bytes;
	/* 0 if they cannot be read. */
	uint64_t wall_start;
	uint64_t wall_end;
	/* Its end for the purpose of ageing: never in the future, and known for every piece. */
	uint64_t dated;
	/* An earlier piece covers its sequence numbers. */
	bool is_replaced;
	bool is_gone;
};

struct odb_history {
	/* In the order of odb_list(), live tables included. */
	OP_ARRAY(struct odb_piece) pieces;
	/* Of all the directory's files. */
	uint64_t bytes;
	/* The wall time when it was loaded. */
	uint64_t now;
};

void odb_history_free(struct odb_history *history);

/** Replace @history. So that a wrong clock cannot expire everything, a leap ahead of over a day
 *  counts only after an hour of recording, or once the clock has been @steady_for as long. */
int odb_history_load(struct odb_history *history, int dir_fd, uint64_t wall_time,
		     uint64_t steady_for);

/** Delete a piece's file, unless it is of a newer format. */
int odb_history_remove(struct odb_history *history, int dir_fd, struct odb_piece *piece);

/** The bytes on the disk of the plain files in a directory, or of those whose names are @wanted. */
uint64_t odb_directory_bytes(int dir_fd, bool (*wanted)(const char *name));

/** Of one file; 0 if there is none. */
uint64_t odb_file_bytes(int dir_fd, const char *name);
