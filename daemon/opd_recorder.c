#include "daemon/opd_recorder.h"

#include <inttypes.h>
#include <sys/param.h>

#include "daemon/opd_budget.h"
#include "daemon/opd_calls.h"
#include "daemon/opd_cmdline.h"
#include "daemon/opd_code.h"
#include "daemon/opd_regions.h"
#include "daemon/opd_sample.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

enum {
	/* Images are swept with each slice, and sooner when this many have come. */
	IMAGES_PER_SWEEP = 4096,
};

struct opd_recorder {
	/* First, so that the sink's context serves for both. */
	struct opd_sampler sampler;
	struct opd_images images;
	struct opd_kernel kernel;
	struct opd_procs procs;
	struct opd_cgroups cgroups;
	struct opd_cmdlines cmdlines;
	struct opd_sfiles *sfiles;
	struct opd_slices slices;
	struct opd_code code;
	struct opd_calls calls;
	struct opd_log *log;
	uint64_t start;
	uint64_t slice_length;
	uint64_t deadline;
	size_t images_after_sweep;
	/* The last attempt to open a slice failed, and the log knows. */
	bool is_without_table;
};

static void close_slice(struct opd_recorder *recorder, uint64_t time)
{
	opd_slices_close(&recorder->slices, time);
	opd_images_forget_handles(&recorder->images);
	opd_labels_forget_handles(&recorder->cgroups.paths);
	opd_labels_forget_handles(&recorder->cmdlines.texts);
	opd_sfiles_forget_places(recorder->sfiles);
}

static void open_slice(struct opd_recorder *recorder, uint64_t time)
{
	struct op_error error;
	bool has_failed = opd_slices_open(&recorder->slices, time, &error);

	if (has_failed && !recorder->is_without_table)
		opd_log_warn(recorder->log, "%s; samples are lost until that works", error.message);
	if (!has_failed && recorder->is_without_table)
		opd_log_note(recorder->log, "samples are being stored again");
	recorder->is_without_table = has_failed;
	opd_sampler_take_tables(&recorder->sampler);
}

static void on_full_table(void *owner, uint64_t time)
{
	struct opd_recorder *recorder = owner;

	OPD_TRACE(recorder->log, OP_VERBOSE_MISC, "misc: a table is full, so its slice ends early");
	time = MAX(time, recorder->slices.start);
	close_slice(recorder, time);
	open_slice(recorder, time);
}

static void set_deadline(struct opd_recorder *recorder, uint64_t now)
{
	uint64_t length = recorder->slice_length;
	uint64_t left = length - (now + opd_slices_wall_offset(&recorder->slices)) % length;

	/* The clock's offset jitters, so the boundary that we just reached may seem to lie ahead.
	 */
	recorder->deadline = now + (left < OP_MILLISECOND ? left + length : left);
}

static int set_up_labels(struct opd_recorder *recorder, const struct opd_recorder_options *options,
			 const struct opd_budget *budget)
{
	struct opd_labels labels = { .counter_count = options->event_count,
				     .seed = options->store->hash_seed };
	const char *excluded = options->excluded_cgroups ? options->excluded_cgroups : "";

	recorder->cgroups = (struct opd_cgroups){
		.procs = &recorder->procs,
		.paths = labels,
		.most_bytes = budget->cgroups,
		.hierarchy = { .samples_tell = true, .records_tell = true },
	};
	if (options->hierarchy)
		recorder->cgroups.hierarchy = *options->hierarchy;
	recorder->cmdlines =
		(struct opd_cmdlines){ &recorder->procs, labels, .most_bytes = budget->cmdlines };
	recorder->code.jits.has_exclusions = *excluded;

	int err = opd_cgroups_start(&recorder->cgroups, excluded, options->is_replay, options->log);

	return err || !options->records_cmdline ? err : opd_cmdlines_start(&recorder->cmdlines);
}

static int set_up(struct opd_recorder *recorder, const struct opd_recorder_options *options)
{
	struct opd_slices *slices = &recorder->slices;
	struct opd_budget budget = opd_budget_of(options->max_memory, options->event_count);
	size_t capacity = options->sfile_capacity ? options->sfile_capacity : budget.sfiles;

	recorder->log = slices->log = options->log;
	recorder->calls.sampler = &recorder->sampler;
	recorder->start = options->start;
	recorder->slice_length = options->slice;
	recorder->kernel.is_replay = options->is_replay;
	recorder->kernel.foreign = slices->foreign = options->foreign;
	slices->store = options->store;
	slices->keeper = &recorder->code.keeper;
	slices->machine = options->machine;
	slices->fixed_table_size = options->table_size;
	slices->max_disk = options->max_disk;
	slices->largest_table = options->table_size ? options->table_size : budget.table;
	slices->counter_count = options->event_count;
	for (size_t i = 0; i < options->event_count; i++)
		slices->counters[i].event = options->events[i];

	int err = opd_images_init(&recorder->images, options->event_count,
				  options->images ? options->images : "");

	if (!err)
		err = opd_kernel_init(&recorder->kernel, &recorder->images,
				      options->machine.boot_id, options->vmlinux);
	if (!err)
		err = opd_sfiles_create(capacity, options->event_count, options->log,
					&recorder->sfiles);
	recorder->code =
		(struct opd_code){ &recorder->images, &recorder->procs, .store = options->store,
				   .given_vault = options->vault };
	recorder->code.files.familiar = options->familiar;
	if (!err)
		err = opd_code_start(&recorder->code, &recorder->kernel, options->jit_tick,
				     options->log);
	if (!err)
		err = opd_slices_init(slices);
	opd_procs_init(&recorder->procs, recorder->kernel.core, options->follow_pid, options->start,
		       budget.mappings);
	if (!err)
		err = set_up_labels(recorder, options, &budget);
	if (!err && options->chain_depth_with_tables)
		err = opd_code_start_unwinding(&recorder->code, options->bpf, &budget);
	recorder->sampler = (struct opd_sampler){
		.images = &recorder->images,
		.kernel = &recorder->kernel,
		.procs = &recorder->procs,
		.cgroups = &recorder->cgroups,
		.sfiles = recorder->sfiles,
		.slices = slices,
		.log = options->log,
		.separate = options->separate,
		.is_import = options->foreign,
		.may_fold = options->max_memory > 0,
		.now = options->start,
		.on_full_table = on_full_table,
		.owner = recorder,
		.callers = { &recorder->images, &recorder->kernel,
			     options->chain_depth_with_tables ? &recorder->code.tables : NULL,
			     &recorder->code.shelf, .chain_depth = options->chain_depth_with_tables,
			     .scheduler = options->scheduler, .has_reports = options->has_reports },
		.details = { &recorder->images, &recorder->sampler.callers, .slices = slices },
	};
	if (!err)
		err = opd_details_start(&recorder->sampler.details, options->extras);
	recorder->sampler.callers.extras = recorder->sampler.details.extras;
	set_deadline(recorder, MAX(options->start, options->sampling_start));
	return err;
}

OP_DEFINE_CLEANUP(struct opd_recorder, opd_recorder_destroy)

int opd_recorder_create(const struct opd_recorder_options *options, struct opd_recorder **ret,
			struct op_error *error)
{
	OP_AUTO(opd_recorder_destroyp) struct opd_recorder *recorder = calloc(1, sizeof(*recorder));
	int err = recorder ? set_up(recorder, options) : -ENOMEM;

	if (err)
		return op_fail_system(error, err, "cannot set up the recorder");

	uint64_t start = MAX(options->start, options->sampling_start);

	if (options->is_sequel)
		open_slice(recorder, start);
	else
		err = opd_slices_open(&recorder->slices, start, error);
	opd_sampler_take_tables(&recorder->sampler);
	if (!err)
		*ret = OP_TAKE(recorder);
	return err;
}

void opd_recorder_destroy(struct opd_recorder *recorder)
{
	if (!recorder)
		return;
	opd_sampler_forget_all(&recorder->sampler);
	opd_details_free(&recorder->sampler.details);
	opd_calls_free(&recorder->calls);
	opd_slices_free(&recorder->slices);
	opd_code_free(&recorder->code);
	opd_sfiles_destroy(recorder->sfiles);
	opd_procs_free(&recorder->procs);
	opd_cgroups_free(&recorder->cgroups);
	opd_cmdlines_free(&recorder->cmdlines);
	opd_kernel_free(&recorder->kernel);
	opd_images_free(&recorder->images);
	free(recorder);
}

static void on_mmap(struct opd_recorder *recorder, const struct op_record *record)
{
	const struct opd_foreign *foreign = recorder->kernel.foreign;

	/* perf does not announce every process that it has mappings of. */
	if (foreign && !opd_procs_process(&recorder->procs, record->pid)) {
		opd_procs_update(&recorder->procs,
				 &(struct op_record){ OP_RECORD_PROCESS, .pid = record->pid });
		opd_procs_update(&recorder->procs,
				 &(struct op_record){ PERF_RECORD_COMM, .pid = record->pid,
						      .tid = record->pid, .comm = "" });
	}

	struct opd_proc *proc = opd_procs_process(&recorder->procs, record->pid);

	if (proc && recorder->sampler.details.has_addresses)
		opd_procs_map_region(&recorder->procs, proc,
				     opd_region_of(&recorder->images, &record->mmap));
	if (!proc || (record->misc & PERF_RECORD_MISC_MMAP_DATA))
		return;

	struct opd_mapping mapping = opd_code_mapping(&recorder->code, proc, record);

	OPD_TRACE(recorder->log, OP_VERBOSE_MISC,
		  "misc: pid %u maps %s at 0x%" PRIx64 "-0x%" PRIx64, record->pid,
		  record->mmap.path, mapping.start, mapping.end);
	opd_sampler_forget_process(&recorder->sampler, record->pid);
	if (foreign && mapping.image)
		proc->awaits_application |=
			opd_foreign_is_program(&recorder->procs, proc, mapping.image);
	opd_procs_map(&recorder->procs, proc, mapping);
	if (!foreign && mapping.image && mapping.image->replaced.image &&
	    mapping.image->keeping == OPD_UNKEPT)
		opd_keeper_compare(&recorder->code.keeper, mapping.image);
}

static void preview(void *context, const struct op_record *record)
{
	struct opd_recorder *recorder = context;

	if (record->type != PERF_RECORD_MMAP2)
		opd_cmdlines_preview(&recorder->cmdlines, record);
	else if (!(record->misc & PERF_RECORD_MISC_MMAP_DATA))
		opd_code_preview(&recorder->code, record);
}

static void on_task(struct opd_recorder *recorder, const struct op_record *record)
{
	const struct opd_thread *holder = op_map_get(&recorder->procs.threads, record->tid);

	opd_sampler_forget_process(&recorder->sampler, record->pid);
	/* A reused id ends the thread that had it, in whichever process. */
	if (holder && holder->proc->tgid != record->pid)
		opd_sampler_forget_process(&recorder->sampler, holder->proc->tgid);
	opd_procs_update(&recorder->procs, record);
	if (record->type == PERF_RECORD_FORK && record->pid == record->tid)
		opd_code_fork(&recorder->code, record);
	if (record->type == OP_RECORD_PROCESS)
		opd_cgroups_update(&recorder->cgroups, record);
	if (record->type == OP_RECORD_PROCESS ||
	    (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC)))
		opd_cmdlines_update(&recorder->cmdlines, record);
}

static void on_cgroup(struct opd_recorder *recorder, const struct op_record *record)
{
	uint32_t moved = opd_cgroups_update(&recorder->cgroups, record);

	if (moved)
		opd_sampler_forget_process(&recorder->sampler, moved);
}

static void on_kernel_code(struct opd_recorder *recorder, const struct op_record *record)
{
	if (record->ksymbol.address)
		OPD_TRACE(recorder->log, OP_VERBOSE_MODULE, "module: %s %s 0x%" PRIx64,
			  record->ksymbol.name,
			  record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? "left"
										       : "is at",
			  record->ksymbol.address);
	opd_sampler_forget_all(&recorder->sampler);

	struct opd_image *module = opd_kernel_update(&recorder->kernel, record);

	if (module)
		opd_keeper_request(&recorder->code.keeper, module);
}

static void on_gap(struct opd_recorder *recorder, const struct op_record *record)
{
	if (record->gap.has_scan)
		opd_log_note(recorder->log, "records of mappings were lost; read /proc again");
	opd_sampler_forget_all(&recorder->sampler);
	opd_procs_update(&recorder->procs, record);
	opd_kernel_forget_functions(&recorder->kernel);
}

/* What belongs to no counter is booked with the first. */
static struct odb_stats *stats_for(struct opd_recorder *recorder, const struct op_record *record)
{
	return &recorder->slices.counters[record->counter == OP_NO_COUNTER ? 0 : record->counter]
			.stats;
}

static void on_loss(struct opd_recorder *recorder, const struct op_record *record,
		    enum odb_stat cause, uint64_t count)
{
	struct odb_stats *stats = stats_for(recorder, record);

	if (record->counter == OP_NO_COUNTER) {
		stats->of[ODB_SIDE_RECORDS_LOST] += count;
	} else {
		stats->of[ODB_RECEIVED] += count;
		stats->of[cause] += count;
	}
}

static void take_record(void *context, const struct op_record *record)
{
	struct opd_recorder *recorder = context;

	if (record->time && record->time < recorder->sampler.now)
		stats_for(recorder, record)->of[ODB_LATE_RECORDS]++;
	opd_calls_update(&recorder->calls, record);
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		on_mmap(recorder, record);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_COMM:
	case OP_RECORD_PROCESS:
	case OP_RECORD_STILL_MAPPED:
		on_task(recorder, record);
		break;
	case PERF_RECORD_EXIT:
	case OP_RECORD_SCAN_DONE:
		opd_procs_update(&recorder->procs, record);
		break;
	case PERF_RECORD_CGROUP:
	case OP_RECORD_TRACEPOINT:
		on_cgroup(recorder, record);
		break;
	case OP_RECORD_GAP:
		on_gap(recorder, record);
		break;
	case OP_RECORD_KERNEL:
	case OP_RECORD_MODULE:
	case PERF_RECORD_KSYMBOL:
		on_kernel_code(recorder, record);
		break;
	case PERF_RECORD_LOST:
		on_loss(recorder, record, ODB_LOST_RING_FULL, record->lost);
		break;
	case PERF_RECORD_LOST_SAMPLES:
		on_loss(recorder, record, ODB_LOST_IN_HARDWARE, record->lost);
		break;
	case OP_RECORD_MALFORMED:
		on_loss(recorder, record, ODB_LOST_MALFORMED, 1);
		break;
	case OP_RECORD_SKIPPED:
		stats_for(recorder, record)->of[ODB_SKIPPED_BY_KERNEL] += record->lost;
		break;
	case OP_RECORD_TURNS:
		stats_for(recorder, record)->of[ODB_ENABLED_NS] += record->read.time_enabled;
		stats_for(recorder, record)->of[ODB_RUNNING_NS] += record->read.time_running;
		break;
	case PERF_RECORD_THROTTLE:
		stats_for(recorder, record)->of[ODB_THROTTLES]++;
		break;
	case PERF_RECORD_UNTHROTTLE:
		stats_for(recorder, record)->of[ODB_THROTTLED_NS] += record->throttled_for;
		break;
	default:
		break;
	}
	if (opd_procs_trim(&recorder->procs)) {
		opd_log_warn(recorder->log, "too many mappings; dropped those of the processes "
					    "with the most. A higher --max-memory allows more");
		opd_sampler_forget_all(&recorder->sampler);
	}
}

struct op_sink opd_recorder_sink(struct opd_recorder *recorder)
{
	return (struct op_sink){ opd_sampler_add, take_record, recorder, preview };
}

struct op_branch_sink opd_recorder_branch_sink(struct opd_recorder *recorder)
{
	return (struct op_branch_sink){ opd_calls_take, &recorder->calls };
}

void opd_recorder_end_calls(struct opd_recorder *recorder)
{
	opd_calls_flush(&recorder->calls);
}

uint64_t opd_recorder_deadline(const struct opd_recorder *recorder)
{
	return recorder->deadline;
}

static void sweep_images(struct opd_recorder *recorder, uint64_t now)
{
	if (opd_images_mark_stale(&recorder->images, now)) {
		opd_sfiles_drop_stale(recorder->sfiles);
		opd_images_sweep(&recorder->images);
	}
	recorder->images_after_sweep = recorder->images.count;
}

uint64_t opd_recorder_horizon(struct opd_recorder *recorder, uint64_t time)
{
	return opd_cmdlines_horizon(&recorder->cmdlines, time);
}

void opd_recorder_advance(struct opd_recorder *recorder, uint64_t time)
{
	uint64_t now = recorder->sampler.now = MAX(time, recorder->sampler.now);
	bool is_due = now >= recorder->deadline || opd_slices_is_broken(&recorder->slices);

	opd_sampler_forget_all(&recorder->sampler);
	opd_jits_advance(&recorder->code.jits, now);
	opd_cgroups_advance(&recorder->cgroups);
	opd_cmdlines_advance(&recorder->cmdlines, now);
	opd_procs_reap(&recorder->procs, now);
	if (is_due) {
		close_slice(recorder, now);
		set_deadline(recorder, now);
	}
	if (!recorder->slices.open)
		open_slice(recorder, now);
	opd_slices_poll(&recorder->slices, now);
	opd_tables_advance(&recorder->code.tables, now);
	opd_shelf_advance(&recorder->code.shelf, now);
	opd_files_advance(&recorder->code.files, now);
	if (is_due || recorder->images.count > recorder->images_after_sweep + IMAGES_PER_SWEEP)
		sweep_images(recorder, now);
}

void opd_recorder_change_rate(struct opd_recorder *recorder, const struct odb_event *events,
			      bool is_slowed)
{
	close_slice(recorder, recorder->sampler.now);
	recorder->slices.is_slowed = is_slowed;
	for (size_t i = 0; i < recorder->slices.counter_count; i++)
		recorder->slices.counters[i].event = events[i];
	open_slice(recorder, recorder->sampler.now);
}

uint64_t opd_recorder_pace(const struct opd_recorder *recorder)
{
	return opd_code_pace(&recorder->code, recorder->sampler.now);
}

void opd_recorder_catch_up(struct opd_recorder *recorder, bool is_the_end)
{
	opd_jits_catch_up(&recorder->code.jits, is_the_end);
	if (is_the_end)
		opd_code_wind_up(&recorder->code, recorder->sampler.now - recorder->start);
}

bool opd_recorder_identify(struct opd_recorder *recorder, uint64_t timeout)
{
	opd_sampler_forget_all(&recorder->sampler);

	bool has_jit_names = opd_jits_settle(&recorder->code.jits, timeout / 2);

	return opd_slices_identify(&recorder->slices, timeout / 2) && has_jit_names;
}

int opd_recorder_prune(struct opd_recorder *recorder)
{
	return opd_code_prune(&recorder->code);
}

int opd_recorder_check(const struct opd_recorder *recorder, struct op_error *error)
{
	return opd_slices_check(&recorder->slices, error);
}

int opd_recorder_seal(struct opd_recorder *recorder, struct op_error *error)
{
	close_slice(recorder, recorder->sampler.now);
	if (!opd_slices_seal(&recorder->slices))
		return op_fail(error, -ETIMEDOUT, "the disk under %s does not answer",
			       recorder->slices.store->path);
	return 0;
}

struct opd_recorder_status opd_recorder_status(const struct opd_recorder *recorder)
{
	return (struct opd_recorder_status){
		.stats = opd_slices_stats(&recorder->slices),
		.bytes = recorder->slices.closed_bytes,
		.forks = recorder->procs.forks,
		.processes = recorder->procs.processes.count,
		.images = recorder->images.count,
		.sfiles = opd_sfiles_count(recorder->sfiles),
		.cgroups = recorder->cgroups.paths.by_hash.count,
		.shelved_bytes = recorder->code.shelf.bytes,
	};
}
