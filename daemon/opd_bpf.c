#include "daemon/opd_bpf.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"

enum { VERIFIER_LOG_SIZE = 1 << 20 };

/* From bpf/object.S. */
extern const char opd_bpf_object[];
extern const char opd_bpf_object_end[];

struct shared_map {
	void *memory;
	size_t size;
};

struct opd_bpf {
	struct bpf_object *object;
	uint32_t cpu_limit;
	int sampler_fd;
	int rings_fd;
	int tables_fd;
	int pages_fd;
	int bell_fd;
	struct ring_buffer *bell;
	struct shared_map allowances;
	struct shared_map verdicts;
	struct shared_map waiting;
	/* To the scheduler. */
	struct bpf_link *links[3];
};

static void unshare_map(const struct shared_map *map)
{
	if (map->memory)
		munmap(map->memory, map->size);
}

void opd_bpf_destroy(struct opd_bpf *bpf)
{
	if (!bpf)
		return;
	for (size_t i = 0; i < OP_COUNT_OF(bpf->links); i++)
		bpf_link__destroy(bpf->links[i]);
	ring_buffer__free(bpf->bell);
	unshare_map(&bpf->allowances);
	unshare_map(&bpf->verdicts);
	unshare_map(&bpf->waiting);
	bpf_object__close(bpf->object);
	free(bpf);
}

static struct bpf_program *program_named(const struct opd_bpf *bpf, const char *name)
{
	return bpf_object__find_program_by_name(bpf->object, name);
}

static struct bpf_map *map_named(const struct opd_bpf *bpf, const char *name)
{
	return bpf_object__find_map_by_name(bpf->object, name);
}

static int configure(struct opd_bpf *bpf, const struct opd_bpf_options *options)
{
	uint32_t rings = options->counter_count * bpf->cpu_limit;
	const struct {
		const char *name;
		size_t entries;
	} sizes[] = {
		{ "op_rings", rings },
		{ "op_allowances", rings },
		{ "op_walks", bpf->cpu_limit * (options->scheduler ? 2 : 1) },
		{ "op_waits", options->scheduler ? OPD_BPF_MOST_THREADS : 1 },
		{ "op_bell", options->config.page_size },
		{ "op_tables", OPD_BPF_MOST_FILES },
		{ "op_pages", MAX(options->table_bytes / OPD_BPF_PAGE_BYTES, 1) },
	};
	int err = bpf_map__set_initial_value(map_named(bpf, ".rodata.config"), &options->config,
					     sizeof(options->config));

	for (size_t i = 0; i < OP_COUNT_OF(sizes) && !err; i++)
		err = bpf_map__set_max_entries(map_named(bpf, sizes[i].name),
					       (uint32_t)sizes[i].entries);
	return err;
}

static void choose_programs(const struct opd_bpf *bpf, const struct opd_scheduler *scheduler)
{
	bpf_program__set_autoload(program_named(bpf, "op_leave"), scheduler);
	bpf_program__set_autoload(program_named(bpf, "op_wake"), scheduler);
	bpf_program__set_autoload(program_named(bpf, "op_return"),
				  scheduler && scheduler->has_tracepoint);
	bpf_program__set_autoload(program_named(bpf, "op_return_probe"),
				  scheduler && !scheduler->has_tracepoint);
}

static int watch_scheduler(struct opd_bpf *bpf, const struct opd_bpf_options *options,
			   struct op_error *error)
{
	const struct opd_scheduler *scheduler = options->scheduler;
	uint32_t key = 0;

	if (options->config.has_cgroup &&
	    bpf_map_update_elem(bpf_map__fd(map_named(bpf, "op_cgroup")), &key, &options->cgroup_fd,
				BPF_ANY))
		return op_fail_system(error, op_errno(), "the cgroup is not of version 2");
	bpf->links[0] = scheduler->has_tracepoint
				? bpf_program__attach(program_named(bpf, "op_return"))
				: bpf_program__attach_kprobe(program_named(bpf, "op_return_probe"),
							     false, scheduler->function);
	if (!bpf->links[0] && !scheduler->has_tracepoint)
		return op_fail_system(error, op_errno(),
				      "before Linux 6.15 it needs CONFIG_KPROBES and a probe on "
				      "finish_task_switch");
	if (!bpf->links[0] ||
	    !(bpf->links[1] = bpf_program__attach(program_named(bpf, "op_wake"))) ||
	    !(bpf->links[2] = bpf_program__attach(program_named(bpf, "op_leave"))))
		return op_fail_system(error, op_errno(), "cannot attach to the scheduler");
	return 0;
}

static int share(const struct bpf_map *map, struct shared_map *ret)
{
	size_t size = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (memory == MAP_FAILED)
		return op_errno();
	*ret = (struct shared_map){ memory, size };
	return 0;
}

static int hear(void *context, void *data, size_t size)
{
	(void)context;
	(void)data;
	(void)size;
	return 0;
}

static int find_parts(struct opd_bpf *bpf)
{
	int err = share(map_named(bpf, "op_allowances"), &bpf->allowances);

	bpf->sampler_fd = bpf_program__fd(program_named(bpf, "op_sample"));
	bpf->rings_fd = bpf_map__fd(map_named(bpf, "op_rings"));
	bpf->tables_fd = bpf_map__fd(map_named(bpf, "op_tables"));
	bpf->pages_fd = bpf_map__fd(map_named(bpf, "op_pages"));
	bpf->bell_fd = bpf_map__fd(map_named(bpf, "op_bell"));
	if (!err && !(bpf->bell = ring_buffer__new(bpf->bell_fd, hear, NULL, NULL)))
		err = op_errno();
	if (!err)
		err = share(map_named(bpf, "op_waiting"), &bpf->waiting);
	return err ? err : share(map_named(bpf, "op_verdicts"), &bpf->verdicts);
}

/* The verifier's last words come before its line of statistics. */
static int explain(int code, char *log, struct op_error *error)
{
	char *end = NULL;

	for (char *found = log; (found = strstr(found, "\nprocessed ")); found++)
		end = found;
	if (end) {
		*end = '\0';
		return op_fail(error, code,
			       "the kernel refuses the BPF program, which needs Linux 6.1: %.200s",
			       strrchr(log, '\n') ? strrchr(log, '\n') + 1 : log);
	}
	if (code == -EPERM || code == -EACCES)
		return op_fail(error, code,
			       "no permission to load BPF programs: it takes root, or CAP_BPF and "
			       "CAP_PERFMON, and no seccomp filter against bpf");
	if (access(KERNEL_TYPES, R_OK))
		return op_fail(error, code,
			       "BPF needs " KERNEL_TYPES ", from a kernel that was built with "
			       "CONFIG_DEBUG_INFO_BTF");
	return op_fail_system(error, code, "cannot load the BPF program, which needs Linux 6.1");
}

OP_DEFINE_CLEANUP(struct opd_bpf, opd_bpf_destroy)

int opd_bpf_load(const struct opd_bpf_options *options, struct opd_bpf **ret,
		 struct op_error *error)
{
	OP_AUTO(opd_bpf_destroyp) struct opd_bpf *bpf = calloc(1, sizeof(*bpf));
	OP_AUTO(op_freep) char *log = calloc(1, VERIFIER_LOG_SIZE);

	if (!bpf || !log)
		return op_fail_memory(error);

	struct bpf_object_open_opts how;

	/* libbpf refuses padding that is not zero, which an initialiser does not rule out. */
	memset(&how, 0, sizeof(how));
	how.sz = sizeof(how);
	how.object_name = "opsight";
	how.kernel_log_buf = log;
	how.kernel_log_size = VERIFIER_LOG_SIZE;
	libbpf_set_print(NULL);
	bpf->cpu_limit = options->config.cpu_limit;
	bpf->object = bpf_object__open_mem(
		opd_bpf_object, (uintptr_t)opd_bpf_object_end - (uintptr_t)opd_bpf_object, &how);

	int err = bpf->object ? configure(bpf, options) : op_errno();

	if (!err) {
		choose_programs(bpf, options->scheduler);
		err = bpf_object__load(bpf->object);
	}
	if (!err)
		err = find_parts(bpf);
	/* libbpf has read all the kernel's types. */
	malloc_trim(0);
	if (err)
		return explain(err, log, error);
	err = options->scheduler ? watch_scheduler(bpf, options, error) : 0;
	if (!err)
		*ret = OP_TAKE(bpf);
	return err;
}

size_t opd_bpf_fixed_bytes(const struct opd_bpf *bpf)
{
	enum { BUCKET_BYTES = 16, ENTRY_BYTES = 48 };
	const struct bpf_map *map;
	size_t bytes = 0;

	bpf_object__for_each_map (map, bpf->object) {
		size_t entry = bpf_map__value_size(map);

		if (bpf_map__type(map) == BPF_MAP_TYPE_HASH)
			entry = bpf_map__map_flags(map) & BPF_F_NO_PREALLOC
					? BUCKET_BYTES
					: BUCKET_BYTES + ENTRY_BYTES + bpf_map__key_size(map) +
						  entry;
		bytes += entry * bpf_map__max_entries(map);
	}
	return bytes;
}

int opd_bpf_set_ring(struct opd_bpf *bpf, uint32_t counter, uint32_t cpu, int fd)
{
	uint32_t ring = counter * bpf->cpu_limit + cpu;

	return bpf_map_update_elem(bpf->rings_fd, &ring, &fd, BPF_ANY);
}

struct opd_bpf_allowance *opd_bpf_allowance(struct opd_bpf *bpf, uint32_t counter, uint32_t cpu)
{
	struct opd_bpf_allowance *all = bpf->allowances.memory;

	return &all[counter * bpf->cpu_limit + cpu];
}

int opd_bpf_attach(struct opd_bpf *bpf, uint32_t counter, int fd)
{
	LIBBPF_OPTS(bpf_link_create_opts, how, .perf_event.bpf_cookie = counter);

	return bpf_link_create(bpf->sampler_fd, fd, BPF_PERF_EVENT, &how);
}

struct opd_bpf_waiting *opd_bpf_waiting(struct opd_bpf *bpf)
{
	return bpf->waiting.memory;
}

int opd_bpf_bell_fd(const struct opd_bpf *bpf)
{
	return bpf->bell_fd;
}

bool opd_bpf_hush(struct opd_bpf *bpf)
{
	return ring_buffer__consume(bpf->bell) > 0;
}

void opd_bpf_tell(struct opd_bpf *bpf, struct opd_bpf_verdict verdict)
{
	struct opd_bpf_verdict *all = bpf->verdicts.memory;

	all[verdict.task % OPD_BPF_VERDICTS] = verdict;
}

static int set_entry(int map_fd, const void *key, const void *value)
{
	return value ? bpf_map_update_elem(map_fd, key, value, BPF_NOEXIST)
		     : bpf_map_delete_elem(map_fd, key);
}

int opd_bpf_set_page(struct opd_bpf *bpf, struct opd_bpf_page_key key,
		     const union opd_bpf_page *page)
{
	return set_entry(bpf->pages_fd, &key, page);
}

int opd_bpf_set_table(struct opd_bpf *bpf, const struct opd_bpf_file *file,
		      const struct opd_bpf_table *table)
{
	return set_entry(bpf->tables_fd, file, table);
}
