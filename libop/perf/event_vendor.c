/* The names in the CPU makers' manuals, from libpfm4. It is loaded only while a name is looked up:
 * linking it would cost every command, and the daemon for good, its relocated tables. */
#include "libop/perf/event_sources.h"

#ifdef HAVE_PFM

#include <dlfcn.h>
#include <inttypes.h>
#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/cursor.h"
#include "libop/base/text.h"

#define LIBRARY "libpfm.so.4"
#define FUNCTIONS(X)                                                                               \
	X(initialize)                                                                              \
	X(terminate)                                                                               \
	X(strerror)                                                                                \
	X(find_event)                                                                              \
	X(get_pmu_info)                                                                            \
	X(get_event_next)                                                                          \
	X(get_event_info)                                                                          \
	X(get_event_attr_info)                                                                     \
	X(get_os_event_encoding)

/* A newer library has more models than our header. */
enum { MOST_MODELS = 4096 };

struct pfm {
	/* NULL if it cannot be used. */
	void *library;
#define DECLARE(name) __typeof__(pfm_##name) *name;
	FUNCTIONS(DECLARE)
};

static struct pfm load(void)
{
	struct pfm pfm = { .library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL) };
	bool is_whole = pfm.library;

#define FIND(name) is_whole = is_whole && (pfm.name = dlsym(pfm.library, "pfm_" #name));
	FUNCTIONS(FIND)
	if (pfm.library && (!is_whole || pfm.initialize() != PFM_SUCCESS))
		dlclose(OP_TAKE(pfm.library));
	return pfm;
}

static void unload(struct pfm *pfm)
{
	if (!pfm->library)
		return;
	pfm->terminate();
	dlclose(pfm->library);
}

const char *op_vendor_obstacle(void)
{
	OP_AUTO(unload) struct pfm pfm = load();

	return pfm.library ? NULL : LIBRARY " cannot be loaded";
}

/* The library also has the kernel's generic events, which we name ourselves. */
static bool get_model(const struct pfm *pfm, unsigned number, pfm_pmu_info_t *model)
{
	*model = (pfm_pmu_info_t){ .size = sizeof(*model) };
	return pfm->get_pmu_info((pfm_pmu_t)number, model) == PFM_SUCCESS &&
	       model->type != PFM_PMU_TYPE_OS_GENERIC;
}

static bool get_event(const struct pfm *pfm, int index, pfm_event_info_t *info)
{
	*info = (pfm_event_info_t){ .size = sizeof(*info) };
	return index >= 0 && pfm->get_event_info(index, PFM_OS_NONE, info) == PFM_SUCCESS;
}

static bool get_mask(const struct pfm *pfm, const pfm_event_info_t *info, int index,
		     pfm_event_attr_info_t *mask)
{
	*mask = (pfm_event_attr_info_t){ .size = sizeof(*mask) };
	return pfm->get_event_attr_info(info->idx, index, PFM_OS_NONE, mask) == PFM_SUCCESS &&
	       mask->type == PFM_ATTR_UMASK;
}

static int fail_masks(const struct pfm *pfm, const pfm_event_info_t *info, const char *given,
		      int code, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer masks = { 0 };
	struct op_guess guess = { .wanted = given };
	pfm_event_attr_info_t mask;

	for (int i = 0; i < info->nattrs; i++) {
		if (!get_mask(pfm, info, i, &mask))
			continue;
		op_guess_offer(&guess, mask.name);
		op_buffer_printf(&masks, "%s%s", masks.size ? ", " : "", mask.name);
	}
	if (guess.best[0] && code == PFM_ERR_ATTR)
		return op_fail(error, -EINVAL, "%s has no unit mask '%s'; did you mean '%s'?",
			       info->name, given, guess.best);
	return op_fail(error, -EINVAL, "%s; the unit masks of %s are: %s", pfm->strerror(code),
		       info->name, masks.size ? op_buffer_text(&masks) : "none");
}

int op_vendor_find(const char *name, uint64_t unit_mask, struct op_event *event,
		   struct op_error *error)
{
	OP_AUTO(unload) struct pfm pfm = load();
	const char *prefix_end = strstr(name, "::");
	const char *own = prefix_end ? prefix_end + 2 : name;
	const char *masks = own + strcspn(own, ":.");
	char text[OP_EVENT_TEXT_SIZE + sizeof(":0x") + 16];
	pfm_event_info_t info;
	pfm_pmu_info_t model;

	snprintf(text, sizeof(text), "%.*s", (int)(masks - name), name);
	/* The library would stop at a comma. */
	if (!pfm.library || strchr(name, ',') || !get_event(&pfm, pfm.find_event(text), &info) ||
	    !get_model(&pfm, info.pmu, &model))
		return 0;

	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t request = { .attr = &attr, .size = sizeof(request) };

	if (unit_mask)
		snprintf(text, sizeof(text), "%s:%#" PRIx64, name, unit_mask);
	else
		snprintf(text, sizeof(text), "%s", name);

	int code =
		pfm.get_os_event_encoding(text, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);

	if (code == PFM_ERR_NOTSUPP || code == PFM_ERR_NOTFOUND)
		return op_fail(error, -EINVAL, "the kernel has no PMU for %s", model.name);
	if (code != PFM_SUCCESS)
		return fail_masks(&pfm, &info, *masks ? masks + 1 : "", code, error);
	if (attr.exclude_kernel != attr.exclude_user) {
		event->in_kernel &= !attr.exclude_kernel;
		event->in_user &= !attr.exclude_user;
	}
	op_event_found(event, attr.type, attr.config);
	event->parts[0].config[1] = attr.config1;
	event->parts[0].config[2] = attr.config2;
	return 1;
}

static void visit_event(const struct pfm *pfm, const pfm_pmu_info_t *model,
			const pfm_event_info_t *info, struct op_event_visitor visitor)
{
	char name[OP_EVENT_TEXT_SIZE];
	struct op_event_entry entry = { OP_EVENT_VENDOR, name, info->desc ? info->desc : "" };
	bool is_first = pfm->find_event(info->name) == info->idx;
	pfm_event_attr_info_t mask;
	int length = snprintf(name, sizeof(name), "%.60s%s%.120s", is_first ? "" : model->name,
			      is_first ? "" : "::", info->name);

	visitor.visit(visitor.context, &entry);
	for (int i = 0; i < info->nattrs; i++) {
		if (!get_mask(pfm, info, i, &mask))
			continue;
		snprintf(name + length, sizeof(name) - (size_t)length, ":%s", mask.name);
		entry.description = mask.desc ? mask.desc : "";
		visitor.visit(visitor.context, &entry);
	}
}

/* An entry that outlives the library's state, which a visitor's own look-ups end. */
static void keep_entry(void *texts, const struct op_event_entry *entry)
{
	op_buffer_add_string(texts, entry->name);
	op_buffer_add_string(texts, entry->description);
}

void op_vendor_list(struct op_event_visitor visitor)
{
	OP_AUTO(op_buffer_free) struct op_buffer texts = { 0 };
	struct pfm pfm = load();
	pfm_event_info_t info;
	pfm_pmu_info_t model;

	if (!pfm.library)
		return;
	for (unsigned number = 0; number < MOST_MODELS; number++)
		if (get_model(&pfm, number, &model) && model.is_present)
			for (int i = model.first_event; get_event(&pfm, i, &info);
			     i = pfm.get_event_next(i))
				visit_event(&pfm, &model, &info,
					    (struct op_event_visitor){ keep_entry, &texts });
	pfm.terminate();
	/* It stays mapped, which makes those look-ups far quicker. */
	for (struct op_cursor rest = op_cursor_over(texts.data, texts.size);
	     rest.left && !texts.failed;) {
		struct op_event_entry entry = { .kind = OP_EVENT_VENDOR };

		entry.name = op_cursor_string(&rest);
		entry.description = op_cursor_string(&rest);
		visitor.visit(visitor.context, &entry);
	}
	dlclose(pfm.library);
}

bool op_events_vendor_model(char name[OP_EVENT_NAME_SIZE])
{
	OP_AUTO(unload) struct pfm pfm = load();
	pfm_pmu_info_t model;
	int most_events = 0;

	/* Beside a model's own table, Intel's CPUs have the small one that they all share. */
	for (unsigned number = 0; pfm.library && number < MOST_MODELS; number++) {
		if (get_model(&pfm, number, &model) && model.is_present &&
		    model.type == PFM_PMU_TYPE_CORE && model.nevents > most_events) {
			op_text_fill(name, OP_EVENT_NAME_SIZE, model.name);
			most_events = model.nevents;
		}
	}
	return most_events;
}

#else

const char *op_vendor_obstacle(void)
{
	return "this build has no libpfm4";
}

int op_vendor_find(const char *name, uint64_t unit_mask, struct op_event *event,
		   struct op_error *error)
{
	(void)name;
	(void)unit_mask;
	(void)event;
	(void)error;
	return 0;
}

void op_vendor_list(struct op_event_visitor visitor)
{
	(void)visitor;
}

bool op_events_vendor_model(char name[OP_EVENT_NAME_SIZE])
{
	*name = '\0';
	return false;
}

#endif
