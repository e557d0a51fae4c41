#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "daemon/opd_scan.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/symbols/kallsyms.h"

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

/* Parse "NAME SIZE USERS DEPENDENTS STATE ADDRESS". A hidden address reads as 0. */
static bool parse_module(char *line, struct opd_module *module)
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
	return module->address && !strcmp(fields[STATE], "Live");
}

static uint64_t load_of(int proc_fd, const struct opd_module *module)
{
	char path[sizeof(module->name) + 16];
	struct stat status;

	snprintf(path, sizeof(path), "../sys/module/%s", module->name);
	return fstatat(proc_fd, path, &status, 0) ? 0 : status.st_ino;
}

static int by_address(const void *a, const void *b)
{
	return OP_COMPARE(((const struct opd_module *)a)->address,
			  ((const struct opd_module *)b)->address);
}

static int read_modules(int proc_fd, struct opd_modules *modules)
{
	OP_AUTO(op_fclosep) FILE *file = open_stream(proc_fd, "modules");
	OP_AUTO(op_freep) char *line = NULL;
	struct opd_module module;
	size_t room = 0;

	while (file && getline(&line, &room, file) > 0)
		if (parse_module(line, &module) && !op_array_push(&modules->loaded, module))
			return -ENOMEM;
	OP_FOR_EACH (loaded, &modules->loaded)
		loaded->load = load_of(proc_fd, loaded);
	op_array_sort(&modules->loaded, by_address);
	/* The size includes data, which since Linux 6.4 does not follow the code. */
	for (size_t i = 1; i < modules->loaded.count; i++) {
		struct opd_module *before = &modules->loaded.items[i - 1];

		before->size = (uint32_t)MIN(before->size, before[1].address - before->address);
	}
	return 0;
}

static bool has_module(const struct opd_modules *modules, const struct opd_module *module)
{
	const struct opd_module *found =
		modules->loaded.count ? bsearch(module, modules->loaded.items,
						modules->loaded.count, sizeof(*module), by_address)
				      : NULL;

	return found && found->size == module->size && found->load == module->load &&
	       !strcmp(found->name, module->name);
}

/* Announce the modules of @these that @others lacks. */
static int announce(struct opd_findings *findings, const struct opd_modules *these,
		    const struct opd_modules *others, uint16_t flags)
{
	OP_FOR_EACH (module, &these->loaded) {
		if (has_module(others, module))
			continue;

		struct op_record record = {
			.type = OP_RECORD_MODULE,
			.id = module->load,
			.ksymbol = { module->address, module->size, 0, flags,
				     op_pool_intern(&findings->strings, module->name) },
		};

		/* Without a time it applies at once: the change came before we noticed it. */
		if (!record.ksymbol.name || opd_findings_add(findings, record))
			return -ENOMEM;
	}
	return 0;
}

int opd_scan_modules(struct opd_findings *findings, int proc_fd, struct opd_modules *modules)
{
	struct opd_modules now = { 0 };
	int err = read_modules(proc_fd, &now);

	if (!err)
		err = announce(findings, modules, &now, PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER);
	if (!err)
		err = announce(findings, &now, modules, 0);
	if (err) {
		op_array_free(&now.loaded);
		return err;
	}
	op_array_free(&modules->loaded);
	*modules = now;
	return 0;
}
