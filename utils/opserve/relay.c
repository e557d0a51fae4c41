#include "utils/opserve/relay.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"

/* A scrape goes on from one that ends this soon, or was answered this lately. */
#define EARLIEST (250 * OP_MILLISECOND)
#define LATEST (2 * OP_SECOND)

void baton_close(struct baton *baton)
{
	op_closep(&baton->file_fd);
	op_closep(&baton->pipe_fd);
}

bool baton_take(const struct baton *baton, struct follower *follower)
{
	OP_AUTO(op_buffer_free) struct op_buffer place = { 0 };
	struct stat status;
	char none;

	if (read(baton->pipe_fd, &none, 1) || fstat(baton->file_fd, &status) || !status.st_size ||
	    !op_buffer_extend(&place, (size_t)status.st_size))
		return false;
	return pread(baton->file_fd, place.data, place.size, 0) == status.st_size &&
	       follower_restore(follower, op_cursor_over(place.data, place.size));
}

void baton_pass(struct baton *baton, const struct follower *follower)
{
	OP_AUTO(op_buffer_free) struct op_buffer place = { 0 };

	follower_save(follower, &place);
	/* One that is not whole is not taken. */
	if (!place.failed)
		op_write_all(baton->file_fd, place.data, place.size);
	baton_close(baton);
}

static void drop(struct relay_leg *leg)
{
	if (leg->number)
		baton_close(&leg->baton);
	leg->number = 0;
}

void relay_free(struct relay *relay)
{
	for (size_t i = 0; i < RELAY_LEGS; i++)
		drop(&relay->legs[i]);
}

uint64_t relay_begin(struct relay *relay, uint64_t client, uint64_t length, struct baton *from,
		     struct baton *to)
{
	struct relay_leg *vacant = NULL;
	uint64_t now = op_now();
	int ends[2];

	*from = *to = BATON_NONE;
	for (struct relay_leg *leg = relay->legs; leg < relay->legs + RELAY_LEGS; leg++) {
		if (now > leg->until)
			drop(leg);
		if (leg->number && leg->client == client && now >= leg->from && from->file_fd < 0) {
			*from = leg->baton;
			leg->number = 0;
		}
		if (!leg->number)
			vacant = leg;
	}
	if (!vacant || pipe2(ends, O_CLOEXEC))
		return 0;
	*to = (struct baton){ memfd_create("baton", MFD_CLOEXEC), ends[1] };
	*vacant = (struct relay_leg){ ++relay->last_number,
				      client,
				      now + length - EARLIEST,
				      UINT64_MAX,
				      { fcntl(to->file_fd, F_DUPFD_CLOEXEC, 0), ends[0] } };
	return vacant->number;
}

void relay_end(struct relay *relay, uint64_t number)
{
	for (size_t i = 0; number && i < RELAY_LEGS; i++)
		if (relay->legs[i].number == number)
			relay->legs[i].until = op_now() + LATEST;
}
