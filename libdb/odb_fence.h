/* Fences keep a roll-up from joining samples that have been shipped with some that have not.
 *
 * Upkeep claims a range of sequence numbers and then reads the fences. A follower sets a fence and
 * then looks for claims and roll-ups. So one of the two sees the other, and neither ever waits. */
#pragma once

#include "libdb/odb_listing.h"

/** In samples/. It belongs to whoever follows the store, and the recorder trusts nothing in it. */
#define ODB_FOLLOWERS_DIR ".ship"

enum { ODB_FENCES_PER_FOLLOWER = 2, ODB_MOST_FOLLOWERS = 4 };

/** A fence stands after the slice of its number. */
struct odb_claim {
	int dir_fd;
	/* Empty while nothing is claimed. */
	char name[sizeof(struct odb_name) + 16];
	uint64_t fences[ODB_MOST_FOLLOWERS * ODB_FENCES_PER_FOLLOWER];
	size_t fence_count;
};

/** Claim from @first to @last in the session at claim->dir_fd, and learn the fences. */
int odb_claim_take(struct odb_claim *claim, int samples_fd, uint64_t first, uint64_t last);

void odb_claim_release(struct odb_claim *claim);

/** Whether one roll-up may have both of these slices. */
bool odb_claim_allows(const struct odb_claim *claim, uint64_t first, uint64_t last);

/** Replace the fences of the follower @name. */
int odb_fences_set(int followers_fd, const char *name,
		   const uint64_t fences[ODB_FENCES_PER_FOLLOWER]);

/** If *fence is within a claim of the session, move it to that claim's end. If it stays, and a
 *  listing made afterwards has no roll-up across it, there never will be one. */
int odb_fence_avoid_claims(int dir_fd, uint64_t *fence);
