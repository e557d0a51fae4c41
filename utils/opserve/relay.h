/* Lets a client's next scrape begin exactly where its last one ended. Each is a process of its own,
 * and the next may come before the last has been named, so the place is handed on in a file. */
#pragma once

#include "utils/profile/follow.h"

/** A place in the recording, which one scrape is going to write. The pipe ends when it has. */
struct baton {
	int file_fd;
	int pipe_fd;
};

#define BATON_NONE ((struct baton){ -1, -1 })

void baton_close(struct baton *baton);

/** In the scrape that goes on: wait for it, and move @follower there. Returns false if it cannot.
 */
bool baton_take(const struct baton *baton, struct follower *follower);

/** In the scrape that ends. Closes it. */
void baton_pass(struct baton *baton, const struct follower *follower);

enum { RELAY_LEGS = 16 };

/** All zeros is empty. */
struct relay {
	struct relay_leg {
		/* 0 if it is free. */
		uint64_t number;
		uint64_t client;
		/* When it can be gone on from. */
		uint64_t from;
		uint64_t until;
		struct baton baton;
	} legs[RELAY_LEGS];
	uint64_t last_number;
};

void relay_free(struct relay *relay);

/** Enter a scrape of @length. Sets @from, to BATON_NONE unless @client has one that is just ending
 *  or ended, and @to; the caller closes both. Returns its number, or 0 if none can go on from it.
 */
uint64_t relay_begin(struct relay *relay, uint64_t client, uint64_t length, struct baton *from,
		     struct baton *to);

/** The scrape with that @number has been answered. */
void relay_end(struct relay *relay, uint64_t number);
