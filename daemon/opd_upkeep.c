#include "daemon/opd_upkeep.h"

#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <sys/param.h>

#include "daemon/opd_functions.h"
#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/base/worker.h"

#define PATIENCE (30 * OP_SECOND)
/* However fast the store grows. */
#define SHORTEST_REST (200 * OP_MILLISECOND)
/* A shortage may be one that no pass can cure. */
#define REST_BEFORE_SHORTAGE (5 * OP_SECOND)
/* More than the clock's offset ever jitters. */
#define CLOCK_STEP OP_SECOND

/* Of the limit: what images/ leaves to the samples, and what it gets in any case. */
enum { SHARE_DIVISOR = 32 };

/* While a pass runs, only its thread touches this. */
struct pass {
	struct op_job job;
	struct opd_upkeep *owner;
	struct opd_vault *vault;
	struct opd_functions *functions;
	struct odb_upkeep memory;
	struct odb_chores chores;
	struct odb_outlook outlook;
	char *path;
	struct op_buffer warnings;
	int result;
};

struct opd_upkeep {
	struct odb_store *store;
	struct opd_log *log;
	struct op_worker *worker;
	struct op_retention retention;
	uint64_t max_memory;
	struct pass pass;
	bool is_running;
	atomic_bool is_cancelled;

	/* When the last pass ended, and the next is due. */
	uint64_t ended_at;
	uint64_t due_at;
	/* The caller's count now and when the last pass began, and the room that this left. */
	uint64_t recorded;
	uint64_t recorded_before;
	uint64_t room;
	uint64_t clock_offset;
	uint64_t steady_since;

	struct odb_outlook outlook;
	bool has_outlook;
	/* The most that has had to go, and the last failure; the log knows of both. */
	enum odb_shed shed;
	int failure;
};

static void widen(void *functions, const struct odb_image *image, struct odb_frame *frame)
{
	opd_functions_widen(functions, image, frame);
}

static void settle(void *functions, const struct odb_image *image, struct odb_frame *frame)
{
	opd_functions_settle(functions, image, frame);
}

static int shed_copy(void *context, struct op_id id)
{
	struct pass *pass = context;
	int err = opd_functions_save(pass->functions, id);

	return err ? err : opd_vault_shed(pass->vault, id);
}

static int discard(void *context, struct op_id id)
{
	return opd_vault_delete(((struct pass *)context)->vault, id);
}

static void keep_warning(void *warnings, const char *message)
{
	op_buffer_add_string(warnings, message);
}

static void run_pass(struct op_job *job)
{
	struct pass *pass = (struct pass *)job;
	struct odb_chores *chores = &pass->chores;

	opd_vault_begin_pass(pass->vault);
	pass->result = opd_functions_create(chores->images_fd, &pass->functions);
	chores->outliner = (struct odb_outliner){ widen, settle, pass->functions };
	if (!pass->result)
		pass->result = odb_upkeep_run(&pass->memory, chores, &pass->outlook);
	opd_functions_destroy(OP_TAKE(pass->functions));
	/* A pass needs more than anything else, for a moment. */
	malloc_trim(0);
}

static void close_directories(struct odb_chores *chores)
{
	op_closep(&chores->samples_fd);
	op_closep(&chores->images_fd);
	op_closep(&chores->current.dir_fd);
}

/* images/ may hold @saved bytes beyond the limit. */
static void share_room(struct opd_upkeep *upkeep, uint64_t limit, uint64_t bytes, uint64_t saved)
{
	uint64_t share = limit / SHARE_DIVISOR;

	upkeep->room = MAX(limit - MIN(limit, bytes), 2 * share);
	opd_vault_allow(upkeep->pass.vault, upkeep->room - share,
			upkeep->retention.max_disk ? limit + saved : 0);
}

static void tell_of_shedding(struct opd_upkeep *upkeep)
{
	static const char *const what[] = {
		[ODB_SHED_STACKS] = "older samples are losing their stacks",
		[ODB_SHED_BINARIES] = "copies of binaries are making way for their symbols",
		[ODB_SHED_TIME] = "the oldest samples are being deleted before their time",
	};
	const struct odb_outlook *outlook = &upkeep->outlook;

	if (outlook->shed <= upkeep->shed)
		return;
	upkeep->shed = outlook->shed;
	opd_log_warn(upkeep->log, "to stay within %s (%s), %s", op_rough_size(outlook->limit).text,
		     outlook->is_short_of_disk ? "the disk is down to --min-free" : "--max-disk",
		     what[outlook->shed]);
}

static void finish_pass(struct op_job *job)
{
	struct pass *pass = (struct pass *)job;
	struct opd_upkeep *upkeep = pass->owner;

	close_directories(&pass->chores);
	upkeep->is_running = false;
	upkeep->ended_at = op_now();
	for (struct op_cursor words = op_words_of(&pass->warnings); words.left;)
		opd_log_warn(upkeep->log, "%s", op_cursor_string(&words));
	op_buffer_free(&pass->warnings);
	if (pass->result == -ECANCELED)
		return;
	if (pass->result && pass->result != upkeep->failure)
		opd_log_warn(upkeep->log, "cannot roll up or trim %s just now: %s", pass->path,
			     strerror(-pass->result));
	upkeep->failure = pass->result;
	if (!pass->outlook.limit)
		return;
	upkeep->outlook = pass->outlook;
	upkeep->has_outlook = true;
	share_room(upkeep, pass->outlook.limit, pass->outlook.samples + pass->outlook.images,
		   pass->outlook.saved_images);
	tell_of_shedding(upkeep);
}

static uint64_t watch_clock(struct opd_upkeep *upkeep, uint64_t now)
{
	uint64_t offset = op_clock_offset(CLOCK_REALTIME);

	if (offset - upkeep->clock_offset + CLOCK_STEP > 2 * CLOCK_STEP)
		upkeep->steady_since = now;
	upkeep->clock_offset = offset;
	return now - upkeep->steady_since;
}

static void start_pass(struct opd_upkeep *upkeep)
{
	struct odb_store *store = upkeep->store;
	struct pass *pass = &upkeep->pass;
	uint64_t now = op_now();

	upkeep->due_at = now + odb_upkeep_interval(&upkeep->retention);
	upkeep->recorded_before = upkeep->recorded;
	upkeep->is_cancelled = false;
	pass->outlook = (struct odb_outlook){ 0 };
	pass->chores = (struct odb_chores){
		.retention = upkeep->retention,
		.max_memory = upkeep->max_memory,
		.samples_fd = fcntl(store->samples_fd, F_DUPFD_CLOEXEC, 0),
		.images_fd = fcntl(store->images_fd, F_DUPFD_CLOEXEC, 0),
		.current = { openat(store->samples_fd, ODB_CURRENT,
				    O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
			     pass->path,
			     { keep_warning, &pass->warnings } },
		.steady_for = watch_clock(upkeep, now),
		.wall_time = op_clock(CLOCK_REALTIME),
		.needed = opd_vault_shortage(pass->vault),
		.curator = { shed_copy, discard, pass },
		.is_cancelled = &upkeep->is_cancelled,
	};
	/* Whatever is missing, the recorder or the repair will be telling the log. */
	if (pass->chores.samples_fd < 0 || pass->chores.images_fd < 0 ||
	    pass->chores.current.dir_fd < 0) {
		close_directories(&pass->chores);
		upkeep->ended_at = now;
		return;
	}
	upkeep->is_running = true;
	op_worker_submit(upkeep->worker, &pass->job);
}

void opd_upkeep_change(struct opd_upkeep *upkeep, const struct op_settings *settings)
{
	const struct op_retention *retention = &settings->retention;
	const struct odb_store *store = upkeep->store;
	OP_AUTO(op_closep)
	int fd = openat(store->samples_fd, ODB_CURRENT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	uint64_t images = retention->max_disk ? odb_directory_bytes(store->images_fd, NULL) : 0;

	opd_log_limit(upkeep->log, retention->max_disk);
	upkeep->retention = *retention;
	upkeep->max_memory = settings->max_memory;
	upkeep->is_cancelled = true;
	upkeep->due_at = 0;
	upkeep->shed = ODB_SHED_NOTHING;
	/* An estimate, since a recording will not wait for the pass. */
	if (retention->max_disk)
		share_room(upkeep, retention->max_disk, odb_directory_bytes(fd, NULL) + images,
			   images);
	else
		share_room(upkeep, UINT64_MAX, 0, 0);
}

OP_DEFINE_CLEANUP(struct opd_upkeep, opd_upkeep_destroy)

int opd_upkeep_create(struct odb_store *store, const struct op_settings *settings,
		      struct opd_log *log, struct opd_upkeep **ret)
{
	OP_AUTO(opd_upkeep_destroyp) struct opd_upkeep *upkeep = calloc(1, sizeof(*upkeep));

	if (!upkeep)
		return -ENOMEM;
	upkeep->store = store;
	upkeep->log = log;
	upkeep->steady_since = op_now();
	upkeep->pass = (struct pass){ { .run = run_pass, .finish = finish_pass },
				      upkeep,
				      .path = strdup(store->current_path) };

	int err = upkeep->pass.path ? opd_vault_create(store, &upkeep->pass.vault) : -ENOMEM;

	if (!err)
		err = op_worker_create("op-upkeep", &upkeep->worker);
	if (err)
		return err;
	opd_upkeep_change(upkeep, settings);
	*ret = OP_TAKE(upkeep);
	return 0;
}

void opd_upkeep_destroy(struct opd_upkeep *upkeep)
{
	struct op_error ignored;

	if (!upkeep)
		return;
	if (upkeep->is_running)
		opd_upkeep_interrupt(upkeep, &ignored);
	/* A pass that is stuck in the kernel keeps all that it may yet touch. */
	if (!op_worker_destroy(upkeep->worker))
		return;
	odb_upkeep_free(&upkeep->pass.memory);
	opd_vault_destroy(upkeep->pass.vault);
	free(upkeep->pass.path);
	free(upkeep);
}

struct opd_vault *opd_upkeep_vault(const struct opd_upkeep *upkeep)
{
	return upkeep->pass.vault;
}

static bool is_out_of_room(const struct opd_upkeep *upkeep, uint64_t rest)
{
	uint64_t recorded = upkeep->recorded - MIN(upkeep->recorded, upkeep->recorded_before);

	return (rest >= SHORTEST_REST &&
		recorded + opd_vault_added(upkeep->pass.vault) > upkeep->room / 2) ||
	       (rest >= REST_BEFORE_SHORTAGE && opd_vault_shortage(upkeep->pass.vault));
}

void opd_upkeep_work(struct opd_upkeep *upkeep, uint64_t recorded)
{
	uint64_t now = op_now();

	upkeep->recorded = recorded;
	if (upkeep->is_running)
		op_worker_collect(upkeep->worker);
	if (upkeep->is_running || !op_retention_is_set(&upkeep->retention))
		return;
	if (now >= upkeep->due_at || is_out_of_room(upkeep, op_now() - upkeep->ended_at))
		start_pass(upkeep);
}

int opd_upkeep_interrupt(struct opd_upkeep *upkeep, struct op_error *error)
{
	upkeep->is_cancelled = true;
	if (!op_worker_wait(upkeep->worker, 0, PATIENCE))
		return op_fail(error, -ETIMEDOUT, "the disk under %s does not answer",
			       upkeep->store->path);
	odb_upkeep_free(&upkeep->pass.memory);
	upkeep->has_outlook = false;
	upkeep->shed = ODB_SHED_NOTHING;
	upkeep->due_at = 0;
	return 0;
}

void opd_upkeep_catch_up(struct opd_upkeep *upkeep, uint64_t timeout)
{
	if (!op_worker_wait(upkeep->worker, 0, timeout / 2) ||
	    (upkeep->has_outlook && upkeep->due_at && op_now() < upkeep->ended_at + SHORTEST_REST &&
	     upkeep->recorded == upkeep->recorded_before))
		return;
	start_pass(upkeep);
	op_worker_wait(upkeep->worker, 0, timeout / 2);
}

void opd_upkeep_write(const struct opd_upkeep *upkeep, struct op_buffer *words)
{
	const struct odb_outlook *outlook = &upkeep->outlook;
	const struct {
		const char *name;
		uint64_t value;
	} figures[] = {
		{ "samples_bytes", outlook->samples },
		{ "images_bytes", outlook->images },
		{ "saved_bytes", outlook->saved },
		{ "disk_limit", outlook->limit },
		{ "short_of_disk", outlook->is_short_of_disk },
		{ "oldest", outlook->oldest },
		{ "projected", outlook->projected },
		{ "shed", upkeep->shed },
	};

	for (size_t i = 0; upkeep->has_outlook && i < OP_COUNT_OF(figures); i++)
		op_word_add(words, figures[i].name, "%" PRIu64, figures[i].value);
}
