#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "daemon/opd_scan.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/symbols/kallsyms.h"

enum { PATH_SIZE = 128 };

static FILE *open_stream(int proc_fd, const char *name)
{
	OP_AUTO(op_closep) int fd = op_open_regular(proc_fd, name);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (file)
		op_take_fd(&fd);
	return file;
}

int opd_scan_kernel(struct opd_findings *findings, int proc_fd)
{
	OP_AUTO(op_fclosep) FILE *file = open_stream(proc_fd, "kallsyms");
	struct op_record record = { .type = OP_RECORD_KERNEL, .ksymbol.name = "kernel" };

	record.ksymbol.address = file ? op_kallsyms_text_start(file) : 0;
	return opd_findings_add(findings, record);
}

/* 0 if there is none. */
static uint64_t read_number(int proc_fd, const char *name)
{
	OP_AUTO(op_closep) int fd = op_open_regular(proc_fd, name);
	char text[32] = "";

	return fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strtoull(text, NULL, 10) : 0;
}

/* A module causes a uevent once it is live, and another before its memory is freed. The count
 * can be read in a container too, where the events themselves may not arrive. */
static uint64_t count_uevents(int proc_fd)
{
	return read_number(proc_fd, "../sys/kernel/uevent_seqnum");
}

uint64_t opd_scan_module_load(int proc_fd, const char *name)
{
	char path[PATH_SIZE];
	struct stat status;

	snprintf(path, sizeof(path), "../sys/module/%s", name);
	return fstatat(proc_fd, path, &status, 0) ? 0 : status.st_ino;
}

/* For a while after it goes live, a module's size and symbols take in code that will be freed. */
static bool has_init_code(int proc_fd, const struct opd_module *module)
{
	char path[PATH_SIZE];

	snprintf(path, sizeof(path), "../sys/module/%s/initsize", module->name);
	return read_number(proc_fd, path);
}

/* Parse "NAME SIZE USERS DEPENDENTS STATE ADDRESS". A hidden address reads as 0. */
static bool parse_module(char *line, struct opd_module *module, bool *is_live)
{
	enum { NAME, SIZE, STATE = 4, ADDRESS, FIELDS };
	const char *fields[FIELDS];

	for (size_t i = 0; i < FIELDS; i++)
		if (!(fields[i] = strsep(&line, " ")))
			return false;
	*module = (struct opd_module){
		.address = strtoull(fields[ADDRESS], NULL, 16),
		.size = (uint32_t)strtoul(fields[SIZE], NULL, 10),
	};
	op_text_fill(module->name, sizeof(module->name), fields[NAME]);
	*is_live = !strcmp(fields[STATE], "Live");
	return module->address;
}

uint64_t opd_scan_modules_stamp(int proc_fd)
{
	uint64_t stamp = count_uevents(proc_fd);
	OP_AUTO(op_fclosep) FILE *file = open_stream(proc_fd, "modules");
	OP_AUTO(op_freep) char *line = NULL;
	struct opd_module module;
	size_t room = 0;
	bool is_live;

	while (file && getline(&line, &room, file) > 0)
		if (parse_module(line, &module, &is_live))
			stamp = XXH3_64bits_withSeed(module.name, sizeof(module.name),
						     stamp + module.size);
	return stamp;
}

static int by_address(const void *a, const void *b)
{
	return OP_COMPARE(((const struct opd_module *)a)->address,
			  ((const struct opd_module *)b)->address);
}

static const struct opd_module *find_load(const struct opd_modules *modules,
					  const struct opd_module *module)
{
	const struct opd_module *found =
		modules->loaded.count ? bsearch(module, modules->loaded.items,
						modules->loaded.count, sizeof(*module), by_address)
				      : NULL;

	return found && found->load == module->load && !strcmp(found->name, module->name) ? found
											  : NULL;
}

static const struct opd_module *find_same(const struct opd_modules *modules,
					  const struct opd_module *module)
{
	const struct opd_module *found = find_load(modules, module);

	return found && found->size == module->size ? found : NULL;
}

/* Leaves one module at each address: a load while the list is read makes it repeat a line. */
static void remove_overlaps(struct opd_modules *modules)
{
	struct opd_module *items = modules->loaded.items;
	size_t kept = 0;

	op_array_sort(&modules->loaded, by_address);
	for (size_t i = 0; i < modules->loaded.count; i++) {
		/* The size includes data, which since Linux 6.4 does not follow the code. */
		if (i + 1 < modules->loaded.count)
			items[i].size = (uint32_t)MIN(items[i].size,
						      items[i + 1].address - items[i].address);
		if (items[i].size)
			items[kept++] = items[i];
	}
	modules->loaded.count = kept;
}

static int read_modules(int proc_fd, const struct opd_modules *known, struct opd_modules *modules)
{
	OP_AUTO(op_fclosep) FILE *file = open_stream(proc_fd, "modules");
	OP_AUTO(op_freep) char *line = NULL;
	struct opd_module module;
	size_t room = 0;
	bool is_live;

	while (file && getline(&line, &room, file) > 0) {
		if (!parse_module(line, &module, &is_live) || !is_live)
			continue;
		module.load = opd_scan_module_load(proc_fd, module.name);
		if (!find_load(known, &module) && has_init_code(proc_fd, &module))
			modules->uevents = 0;
		else if (!op_array_push(&modules->loaded, module))
			return -ENOMEM;
	}
	/* A kernel without modules has no list. */
	if (file ? !feof(file) : errno != ENOENT)
		modules->uevents = 0;
	remove_overlaps(modules);
	return 0;
}

/* Announce the modules of @these that @others lacks. */
static int announce(struct opd_findings *findings, const struct opd_modules *these,
		    const struct opd_modules *others, uint16_t flags, uint64_t earliest)
{
	OP_FOR_EACH (module, &these->loaded) {
		if (find_same(others, module))
			continue;

		struct op_record record = {
			.type = OP_RECORD_MODULE,
			/* One that was listed only once must not go before it has come. */
			.time = MAX(earliest, module->since),
			.id = module->load,
			.ksymbol = { module->address, module->size, 0, flags,
				     op_pool_intern(&findings->strings, module->name) },
		};

		if (!record.ksymbol.name || opd_findings_add(findings, record))
			return -ENOMEM;
	}
	return 0;
}

int opd_scan_modules(struct opd_findings *findings, int proc_fd, struct opd_modules *modules)
{
	struct opd_modules now = { .valid_until = op_now() };
	size_t findings_before = findings->records.count;

	now.uevents = count_uevents(proc_fd);
	if (now.uevents && now.uevents == modules->uevents) {
		modules->valid_until = now.valid_until;
		return 0;
	}

	int err = read_modules(proc_fd, modules, &now);

	now.read_at = op_now();
	OP_FOR_EACH (module, &now.loaded) {
		const struct opd_module *known = find_same(modules, module);

		module->since = known ? known->since : modules->read_at ? now.read_at : 0;
	}
	if (!err)
		err = announce(findings, modules, &now, PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER,
			       modules->valid_until);
	if (!err)
		err = announce(findings, &now, modules, 0, 0);
	if (err) {
		op_array_free(&now.loaded);
		return err;
	}
	/* A list that changes while it is read can come out wrong, so look once more. */
	if (findings->records.count != findings_before)
		now.uevents = 0;
	op_array_free(&modules->loaded);
	*modules = now;
	return 0;
}
