#include "utils/ocount/target.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/parse.h"

#define ONLINE_CPUS "/sys/devices/system/cpu/online"

static void free_cpus(op_cpu_list *cpus)
{
	op_array_free(cpus);
}

static bool has_cpu(const op_cpu_list *cpus, uint32_t wanted)
{
	OP_FOR_EACH (cpu, cpus)
		if (*cpu == wanted)
			return true;
	return false;
}

/* Without a @list, all. */
static int add_cpus(const char *list, meter_ids *ids, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	OP_AUTO(free_cpus) op_cpu_list online = { 0 };
	OP_AUTO(free_cpus) op_cpu_list chosen = { 0 };

	if (op_read_file(AT_FDCWD, ONLINE_CPUS, 1 << 20, &text) ||
	    !op_parse_cpus(op_buffer_text(&text), &online))
		return op_fail(error, -EIO, "cannot read " ONLINE_CPUS);
	if (list && !op_parse_cpus(list, &chosen))
		return op_fail(error, -EINVAL, "--cpu-list: '%s' is not a list such as 0,2-5",
			       list);

	const op_cpu_list *wanted = list ? &chosen : &online;

	OP_FOR_EACH (cpu, wanted) {
		if (!has_cpu(&online, *cpu))
			return op_fail(error, -EINVAL, "--cpu-list: CPU %u is not online", *cpu);
		if (!op_array_push(ids, *cpu))
			return op_fail_memory(error);
	}
	return 0;
}

/* A zombie is still in /proc. */
static bool is_running(uint64_t tid)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/stat", (unsigned)tid);

	const char *end = op_read_file(AT_FDCWD, path, 4096, &text)
				  ? NULL
				  : strrchr(op_buffer_text(&text), ')');

	return end && end[1] && !strchr("ZX", end[2]);
}

/* Append at most @most of the running threads that @id stands for. */
static bool add_threads(enum target_kind kind, uint64_t id, size_t most, meter_ids *ids)
{
	if (kind == TARGET_THREADS)
		return !is_running(id) || op_array_push(ids, (uint32_t)id);

	char path[32];
	uint64_t tid;

	snprintf(path, sizeof(path), "/proc/%u/task", (unsigned)id);

	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(AT_FDCWD, path);

	for (const struct dirent *entry; dir && ids->count < most && (entry = readdir(dir));)
		if (op_parse_number(entry->d_name, INT_MAX, &tid) && is_running(tid) &&
		    !op_array_push(ids, (uint32_t)tid))
			return false;
	return true;
}

static int add_tasks(enum target_kind kind, const char *list, meter_ids *ids,
		     struct op_error *error)
{
	const char *noun = kind == TARGET_THREADS ? "thread" : "process";
	OP_AUTO(op_freep) char *copy = strdup(list);
	char *rest = copy;
	uint64_t id;

	if (!copy)
		return op_fail_memory(error);
	for (const char *item; (item = op_next_item(&rest));) {
		size_t before = ids->count;

		if (!op_parse_number(item, INT_MAX, &id) || !id)
			return op_fail(error, -EINVAL, "--%s-list: '%s' is not a %s id", noun, item,
				       noun);
		if (!add_threads(kind, id, SIZE_MAX, ids))
			return op_fail_memory(error);
		if (ids->count == before)
			return op_fail(error, -ESRCH, "there is no %s %s", noun, item);
	}
	return 0;
}

static int compare_ids(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

int target_resolve(enum target_kind kind, const char *list, meter_ids *ids, struct op_error *error)
{
	int err = target_is_cpus(kind) ? add_cpus(list, ids, error)
				       : add_tasks(kind, list, ids, error);
	size_t kept = 0;

	op_array_sort(ids, compare_ids);
	OP_FOR_EACH (id, ids)
		if (!kept || *id != ids->items[kept - 1])
			ids->items[kept++] = *id;
	ids->count = kept;
	return err;
}

bool target_is_alive(enum target_kind kind, const char *list)
{
	OP_AUTO(op_freep) char *copy = strdup(list);
	char *rest = copy;
	meter_ids running = { 0 };
	bool is_sure = copy;
	uint64_t id;

	for (const char *item; !running.count && (item = op_next_item(&rest));)
		if (op_parse_number(item, INT_MAX, &id))
			is_sure &= add_threads(kind, id, 1, &running);

	bool is_alive = running.count || !is_sure;

	op_array_free(&running);
	return is_alive;
}

void target_add_path(const char *command, struct op_buffer *out)
{
	OP_AUTO(op_freep) char *real = strchr(command, '/') ? realpath(command, NULL) : NULL;
	const char *folders = strchr(command, '/') ? NULL : getenv("PATH");

	while (folders && *folders && !real) {
		char path[PATH_MAX];
		size_t length = strcspn(folders, ":");

		snprintf(path, sizeof(path), "%.*s%s%s", (int)length, folders, length ? "/" : "",
			 command);
		if (!access(path, X_OK))
			real = realpath(path, NULL);
		folders += length + (folders[length] == ':');
	}
	op_buffer_printf(out, "%s", real ? real : command);
}
