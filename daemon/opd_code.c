#include "daemon/opd_code.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/opd_anon.h"
#include "daemon/opd_machine.h"
#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"

/* For this long after new code has turned up, samples in it are not left to wait. */
#define HURRY (500 * OP_MILLISECOND)
/* At the end, copies of large files get this and a quarter of the recording's length. */
#define SHORTEST_GRACE (600 * OP_MILLISECOND)

enum { MOST_HELD_FILES = 4096, MOST_JIT_READERS = 4096 };

static int join_vault(struct opd_code *code)
{
	struct opd_vault *own = NULL;
	int err = code->given_vault ? 0 : opd_vault_create(code->store, &own);

	code->vault = code->given_vault ? code->given_vault : own;
	if (!err)
		err = opd_vault_join(code->vault, code->store);
	opd_vault_destroy(own);
	return err;
}

int opd_code_start(struct opd_code *code, const struct opd_kernel *kernel, uint64_t jit_tick,
		   struct opd_log *log)
{
	struct opd_images *images = code->images;
	int err = join_vault(code);

	code->files.versions =
		(struct opd_versions){ images, .hash_seed = code->store->hash_seed,
				       .most_held = opd_descriptor_share(4, MOST_HELD_FILES) };
	code->files.procs = code->procs;
	code->keeper = (struct opd_keeper){ images, code->procs, kernel, code->vault, .log = log };
	/* A reader has up to four descriptors. */
	code->jits =
		(struct opd_jits){ code->procs, code->vault, log, .tick = jit_tick,
				   .most_readers = opd_descriptor_share(16, MOST_JIT_READERS) };
	if (!err)
		err = opd_keeper_start(&code->keeper);
	if (err || kernel->is_replay)
		return err;
	images->keeps_code = true;
	images->vdso->stored.hash_seed = code->store->hash_seed;
	images->vdso->keeping = OPD_UNKEPT;
	code->files.versions.news_at = op_now();
	err = opd_files_start(&code->files);
	return err ? err : opd_jits_start(&code->jits);
}

int opd_code_start_unwinding(struct opd_code *code, struct opd_bpf *bpf,
			     const struct opd_budget *budget)
{
	code->shelf = (struct opd_shelf){ bpf, code->keeper.log, budget->shelf, .now = op_now() };
	code->tables =
		(struct opd_tables){ &code->keeper, .most_bytes = budget->unwind_tables -
								  (bpf ? budget->shelf : 0) };
	return opd_tables_start(&code->tables);
}

void opd_code_free(struct opd_code *code)
{
	bool is_idle = opd_tables_free(&code->tables);

	opd_shelf_free(&code->shelf);
	is_idle &= opd_keeper_free(&code->keeper);
	opd_vault_leave(code->vault, opd_jits_free(&code->jits) && is_idle);
	opd_files_free(&code->files);
	if (code->keeper.kernel && code->keeper.kernel->foreign)
		opd_foreign_let_go(code->images);
}

static bool maps_code_file(const struct op_record *record)
{
	return !opd_anon_matches(record->mmap.path) && !opd_jit_is_marker(record->mmap.path);
}

/* What a JIT writes to is anonymous code, even if the kernel gives it a file's name. */
static bool is_scratch(const struct opd_image *file, const struct opd_proc *proc)
{
	return file->version.is_scratch || (file->version.is_unknown && !proc->awaits_application &&
					    opd_anon_is_memfd(file->stored.name));
}

struct opd_mapping opd_code_mapping(struct opd_code *code, struct opd_proc *proc,
				    const struct op_record *record)
{
	const struct op_mmap *mmap = &record->mmap;
	struct opd_mapping mapping = { .start = mmap->start, .end = mmap->start + mmap->size };

	const struct opd_foreign *foreign = code->keeper.kernel->foreign;

	if (foreign && (maps_code_file(record) || opd_anon_is_vdso(mmap->path))) {
		mapping.image =
			opd_foreign_image(foreign, code->images, code->store->hash_seed, record);
		mapping.offset = opd_anon_is_vdso(mmap->path) ? 0 : mmap->offset;
	} else if (opd_anon_is_vdso(mmap->path)) {
		mapping.image = opd_anon_vdso(code->images, record);
	} else if (opd_jit_is_marker(mmap->path)) {
		opd_jits_take_marker(&code->jits, proc, record);
	} else if (maps_code_file(record) &&
		   (!(mapping.image = opd_files_image(&code->files, record, proc->parent)) ||
		    !is_scratch(mapping.image, proc))) {
		mapping.offset = mmap->offset;
	} else {
		opd_jits_follow(&code->jits, proc);
		mapping.image = opd_anon_image(code->images, proc, record);
	}
	return mapping;
}

void opd_code_preview(struct opd_code *code, const struct op_record *record)
{
	/* A task outside our pid namespace has no mappings with us. */
	if (!record->pid)
		return;
	if (maps_code_file(record))
		opd_files_preview(&code->files, record);
	else if (!opd_anon_is_vdso(record->mmap.path) &&
		 !opd_procs_has_jit(code->procs, record->pid))
		code->jits.news_at = op_now();
}

void opd_code_fork(struct opd_code *code, const struct op_record *fork)
{
	struct opd_proc *child = opd_procs_process(code->procs, fork->pid);

	if (child && !child->jit && opd_procs_has_jit(code->procs, fork->other.pid)) {
		opd_jits_inherit(&code->jits, child,
				 opd_procs_process(code->procs, fork->other.pid));
		opd_anon_separate(code->images, child);
	}
}

uint64_t opd_code_pace(const struct opd_code *code, uint64_t now)
{
	/* A preview may turn out to be news. */
	if (code->files.probes.count ||
	    now < MAX(code->files.versions.news_at, code->jits.news_at) + HURRY)
		return 0;
	/* A perf map's lines are dated by when we see them. */
	return now < code->jits.named_at + HURRY ? 2 * code->jits.tick : UINT64_MAX;
}

void opd_code_wind_up(struct opd_code *code, uint64_t length)
{
	uint64_t grace = MIN(SHORTEST_GRACE + length / 4, OPD_KEEPER_PATIENCE - OP_SECOND);

	opd_vault_set_closing_time(code->vault, op_now() + grace);
}

int opd_code_prune(struct opd_code *code)
{
	OP_AUTO(odb_ids_free) odb_ids needed = { 0 };
	struct opd_image *image;
	struct opd_jit *jit;
	uint32_t number;

	LIST_FOREACH (image, &code->images->all, link) {
		if (image->users && op_set_intern(&needed, &image->stored.id, &number))
			return -ENOMEM;
		/* Its copy may go now, or there may be room for one that it lacks. */
		if (image->stored.kind == ODB_IMAGE_FILE && image->keeping == OPD_KEPT &&
		    op_id_is_set(image->stored.id))
			image->keeping = OPD_UNKEPT;
	}
	LIST_FOREACH (jit, &code->jits.all, link)
		if (op_set_intern(&needed, &jit->facts.id, &number) ||
		    op_set_intern(&needed, &jit->facts.header.parent, &number))
			return -ENOMEM;

	int err = odb_images_prune(code->store->images_fd, code->store->samples_fd, &needed);

	code->keeper.prunings++;
	opd_vault_recount(code->vault);
	return err;
}
