#include "daemon/opd_drain.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/worker.h"

/* Rounds set how far reports lag, and how much a crash loses. At a low rate, waking up for them is
 * most of the cost. */
#define DENSE_ROUND (250 * OP_MILLISECOND)
#define SPARSE_ROUND (500 * OP_MILLISECOND)
#define LONGEST_GLANCE (50 * OP_MILLISECOND)

enum {
	/* How much longer glances are apart once the side rings have been quiet for a round. */
	QUIET_FACTOR = 4,
	/* An MMAP2 with the longest path. */
	LARGEST_SIDE_RECORD = PATH_MAX + 128,
	LARGEST_SAMPLE = OP_MAX_DEPTH * sizeof(uint64_t) + 128,
};

struct opd_drain {
	struct opd_rings *rings;
	const struct opd_familiar *familiar;
	/* NULL unless its bell can stand in for glances. */
	struct opd_bpf *bpf;
	size_t queue_limit;
	/* These two are atomic. */
	uint64_t glance;
	uint64_t pace;
	int epoll_fd;
	int stop_fd;
	int ready_fd;
	pthread_t thread;
	bool has_thread;

	/* Guards the rings, the queue's limit and what follows. */
	pthread_mutex_t lock;
	struct opd_batch batch;
	struct op_chunk **batch_end;
	size_t queued_bytes;
};

enum reach { SIDE_RINGS, ALL_RINGS, BEYOND_THE_LIMIT };

enum side_records { NONE, ALL_FAMILIAR, NEWS };

static enum side_records judge(const struct opd_drain *drain, const struct opd_ring *ring,
			       const struct op_chunk *chunk)
{
	return drain->familiar && opd_familiar_covers(drain->familiar, &ring->stream.layout, chunk)
		       ? ALL_FAMILIAR
		       : NEWS;
}

static int take_chunk(struct opd_ring *ring, struct op_chunk **ret)
{
	opd_ring_renew_allowance(ring);
	if (ring->allowance)
		return op_ring_take(&ring->ring, UINT16_MAX, ret);
	if (ring->stream.layout.sample_type & PERF_SAMPLE_STACK_USER)
		return op_ring_take_trimmed(&ring->ring, &ring->stream.layout, ret);
	return op_ring_take(&ring->ring,
			    opd_ring_is_side(ring) ? LARGEST_SIDE_RECORD : LARGEST_SAMPLE, ret);
}

/* Only a glance tells familiar records from others. */
static enum side_records drain_rings(struct opd_drain *drain, enum reach reach)
{
	size_t count = reach == SIDE_RINGS ? drain->rings->row_length : drain->rings->all.count;
	uint64_t started = op_now();
	bool is_complete = reach != SIDE_RINGS;
	enum side_records found = NONE;

	for (uint32_t i = 0; i < count; i++) {
		struct opd_ring *ring = &drain->rings->all.items[i];
		size_t limit = drain->queue_limit * (opd_ring_is_side(ring) ? 2 : 1);
		struct op_chunk *chunk = NULL;

		if (!ring->fds.count)
			continue;
		if ((reach != BEYOND_THE_LIMIT && drain->queued_bytes >= limit) ||
		    take_chunk(ring, &chunk))
			is_complete = false;
		if (!chunk)
			continue;
		if (opd_ring_is_side(ring) && found != NEWS)
			found = reach == SIDE_RINGS ? judge(drain, ring, chunk) : NEWS;
		chunk->stream = i;
		*drain->batch_end = chunk;
		drain->batch_end = &chunk->next;
		drain->queued_bytes += sizeof(*chunk) + chunk->size;
	}
	if (is_complete)
		drain->batch.complete_until = started;
	return found;
}

/* Until it has woken us once. */
static int listen_for_bell(const struct opd_drain *drain)
{
	struct epoll_event event = { EPOLLIN | EPOLLONESHOT,
				     { .fd = opd_bpf_bell_fd(drain->bpf) } };

	return epoll_ctl(drain->epoll_fd, EPOLL_CTL_MOD, event.data.fd, &event) < 0 ? op_errno()
										    : 0;
}

/* The thread's own. */
struct schedule {
	uint64_t round_at;
	/* When the side rings last had something. */
	uint64_t busy_at;
	/* Otherwise the bell is not heard, since it has rung before the last glance. */
	bool is_listening;
};

static uint64_t round_interval(const struct opd_drain *drain)
{
	uint64_t glance = __atomic_load_n(&drain->glance, __ATOMIC_RELAXED);

	return MIN(__atomic_load_n(&drain->pace, __ATOMIC_RELAXED),
		   glance < LONGEST_GLANCE ? DENSE_ROUND : SPARSE_ROUND);
}

static uint64_t time_to_sleep(const struct opd_drain *drain, const struct schedule *schedule)
{
	uint64_t now = op_now();
	uint64_t glance = __atomic_load_n(&drain->glance, __ATOMIC_RELAXED);
	uint64_t next_round = schedule->round_at + round_interval(drain);
	uint64_t pause = glance * (now - schedule->busy_at > DENSE_ROUND ? QUIET_FACTOR : 1);

	if (schedule->is_listening && glance >= LONGEST_GLANCE && next_round > now + LONGEST_GLANCE)
		return next_round - now + OP_MILLISECOND;
	return MIN(MIN(pause, LONGEST_GLANCE), MAX(round_interval(drain), glance));
}

enum alarm { BY_TIMER, BY_BELL, BY_RING, TO_STOP };

static enum alarm sleep_for(const struct opd_drain *drain, uint64_t timeout)
{
	struct epoll_event events[64];
	int count = epoll_wait(drain->epoll_fd, events, OP_COUNT_OF(events),
			       (int)(timeout / OP_MILLISECOND));
	enum alarm alarm = BY_TIMER;

	for (int i = 0; i < count; i++) {
		int fd = events[i].data.fd;

		if (fd == drain->stop_fd)
			return TO_STOP;
		alarm = MAX(alarm,
			    drain->bpf && fd == opd_bpf_bell_fd(drain->bpf) ? BY_BELL : BY_RING);
		/* Its task has gone; the ring lives on for the others. */
		if (events[i].events & EPOLLHUP)
			epoll_ctl(drain->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	}
	return alarm;
}

/* While the bell keeps ringing, glances on the timer are cheaper. */
static void heed_bell(const struct opd_drain *drain, struct schedule *schedule)
{
	if (opd_bpf_hush(drain->bpf))
		schedule->is_listening = false;
	else if (!schedule->is_listening)
		schedule->is_listening = !listen_for_bell(drain);
}

static void *run(void *argument)
{
	struct opd_drain *drain = argument;
	struct schedule schedule = { op_now(), .busy_at = op_now() };

	/* Where we may: it does little, but under heavy load must not wait for its turn. */
	setpriority(PRIO_PROCESS, (id_t)gettid(), PRIO_MIN);
	for (;;) {
		enum alarm alarm = sleep_for(drain, time_to_sleep(drain, &schedule));
		uint64_t now = op_now();
		bool is_round =
			alarm == BY_RING || now - schedule.round_at >= round_interval(drain);

		if (alarm == TO_STOP)
			return NULL;
		if (drain->bpf)
			heed_bell(drain, &schedule);
		pthread_mutex_lock(&drain->lock);

		enum side_records found = drain_rings(drain, is_round ? ALL_RINGS : SIDE_RINGS);

		pthread_mutex_unlock(&drain->lock);
		if (found != NONE)
			schedule.busy_at = now;
		if (is_round)
			schedule.round_at = now;
		if (is_round || found == NEWS)
			eventfd_write(drain->ready_fd, 1);
	}
}

static int watch(const struct opd_drain *drain, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	return epoll_ctl(drain->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? op_errno() : 0;
}

static int watch_rings(struct opd_drain *drain)
{
	size_t size = 0;

	OP_FOR_EACH (ring, &drain->rings->all) {
		size += ring->ring.size;
		OP_FOR_EACH (fd, &ring->fds) {
			int err = watch(drain, *fd);

			if (err && err != -EEXIST)
				return err;
		}
	}
	drain->queue_limit = MAX(size, drain->rings->queue_size);
	return 0;
}

OP_DEFINE_CLEANUP(struct opd_drain, opd_drain_destroy)

int opd_drain_start(struct opd_rings *rings, const struct opd_familiar *familiar, uint64_t glance,
		    struct opd_drain **ret)
{
	OP_AUTO(opd_drain_destroyp) struct opd_drain *drain = malloc(sizeof(*drain));

	if (!drain)
		return -ENOMEM;
	*drain = (struct opd_drain){
		.rings = rings,
		.familiar = familiar,
		.bpf = familiar && rings->stacking.method == OP_UNWIND_BPF ? rings->stacking.bpf
									   : NULL,
		.glance = glance,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
		.ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.batch_end = &drain->batch.chunks,
	};
	if (drain->epoll_fd < 0 || drain->stop_fd < 0 || drain->ready_fd < 0)
		return op_errno();

	int err = watch(drain, drain->stop_fd);

	if (!err && drain->bpf)
		err = watch(drain, opd_bpf_bell_fd(drain->bpf));
	if (!err && drain->bpf)
		err = listen_for_bell(drain);
	if (!err)
		err = watch_rings(drain);
	if (!err)
		err = op_thread_start(&drain->thread, "op-drain", run, drain);
	if (err)
		return err;
	drain->has_thread = true;
	*ret = OP_TAKE(drain);
	return 0;
}

void opd_drain_destroy(struct opd_drain *drain)
{
	if (!drain)
		return;
	if (drain->has_thread) {
		eventfd_write(drain->stop_fd, 1);
		pthread_join(drain->thread, NULL);
	}
	for (struct op_chunk *chunk = drain->batch.chunks, *next; chunk; chunk = next) {
		next = chunk->next;
		free(chunk);
	}
	op_closep(&drain->epoll_fd);
	op_closep(&drain->stop_fd);
	op_closep(&drain->ready_fd);
	free(drain);
}

void opd_drain_pause(struct opd_drain *drain)
{
	pthread_mutex_lock(&drain->lock);
	drain_rings(drain, BEYOND_THE_LIMIT);
}

void opd_drain_resume(struct opd_drain *drain)
{
	/* A ring that cannot wake us is still drained with each round. */
	watch_rings(drain);
	pthread_mutex_unlock(&drain->lock);
}

void opd_drain_set_glance(struct opd_drain *drain, uint64_t glance)
{
	__atomic_store_n(&drain->glance, glance, __ATOMIC_RELAXED);
}

void opd_drain_set_pace(struct opd_drain *drain, uint64_t interval)
{
	__atomic_store_n(&drain->pace, interval, __ATOMIC_RELAXED);
}

uint64_t opd_drain_cpu_time(const struct opd_drain *drain)
{
	clockid_t clock;

	return pthread_getcpuclockid(drain->thread, &clock) ? 0 : op_clock(clock);
}

int opd_drain_fd(const struct opd_drain *drain)
{
	return drain->ready_fd;
}

struct opd_batch opd_drain_take(struct opd_drain *drain, bool up_to_now)
{
	eventfd_t wakeups;

	eventfd_read(drain->ready_fd, &wakeups);
	pthread_mutex_lock(&drain->lock);
	if (up_to_now)
		drain_rings(drain, BEYOND_THE_LIMIT);

	struct opd_batch batch = drain->batch;

	drain->batch.chunks = NULL;
	drain->batch_end = &drain->batch.chunks;
	drain->queued_bytes = 0;
	pthread_mutex_unlock(&drain->lock);
	return batch;
}
