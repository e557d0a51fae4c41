#include "utils/operf/probe_plan.h"

#include <fnmatch.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "libop/symbols/demangle.h"
#include "libop/trace/exits.h"

/* These are not called, so the top of the stack is no return address. */
static const char *const uncalled[] = { "_start",	"_dl_start_user",  "_dl_runtime_*",
					"__restore_rt", "__start_context", "*.cold",
					"*.cold.*",	"*@plt",	   NULL };
/* These use their return address. */
static const char *const self_aware[] = { "*setjmp",	"*vfork",
					  "*context",	"dl*open",
					  "dl*sym",	"*mcount",
					  "__fentry__", "__x86.get_pc_thunk.*",
					  NULL };
/* Signs of code that walks or switches stacks. An unwinder without symbols asks the loader. */
static const char *const unwinders[] = {
	"_Unwind_RaiseException", "runtime.morestack*", "_dl_find_object@plt",
	"dl_iterate_phdr@plt",	  "backtrace@plt",	"swapcontext@plt",
	"setcontext@plt",	  "*jump_fcontext*",	NULL
};

static bool is_among(const char *name, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (!fnmatch(*patterns, name, 0))
			return true;
	return false;
}

void probe_plan_free(struct probe_plan *plan)
{
	OP_FOR_EACH (pattern, &plan->patterns)
		free(pattern->function);
	op_array_free(&plan->patterns);
	OP_FOR_EACH (file, &plan->files) {
		op_array_free(&file->functions);
		op_array_free(&file->probes[0]);
		op_array_free(&file->probes[1]);
	}
	op_array_free(&plan->files);
}

/* Escape the commas between a template's arguments, for op_next_item(). */
static void shield_commas(const char *list, struct op_buffer *out)
{
	size_t depth = 0;

	for (const char *next = list; *next; next++) {
		if (*next == '<' && strchr(next, '>'))
			depth++;
		depth -= *next == '>' && depth;
		if (*next == ',' && depth && next[-1] != '\\')
			op_buffer_add(out, "\\", 1);
		op_buffer_add(out, next, 1);
	}
	op_buffer_add_string(out, "");
}

int probe_plan_add(struct probe_plan *plan, const char *list, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer copy = { 0 };

	shield_commas(list, &copy);

	char *rest = copy.data;

	if (copy.failed)
		return op_fail_memory(error);
	for (const char *item; (item = op_next_item(&rest));) {
		OP_AUTO(op_freep) char *function = strdup(item);
		char *file = function;

		strsep(&file, "@");
		if (function && (!*function || (file && !*file)))
			return op_fail(error, -EINVAL, "--trace: '%s' is not FUNCTION[@FILE]",
				       item);
		if (!function || !op_array_reserve(&plan->patterns, 1))
			return op_fail_memory(error);
		plan->patterns.items[plan->patterns.count++] =
			(struct pattern){ OP_TAKE(function), file, false };
	}
	return 0;
}

static bool is_for(const struct pattern *pattern, const struct object *object)
{
	return !pattern->file || !fnmatch(pattern->file, op_base_name(object->path), 0) ||
	       !fnmatch(pattern->file, object->path, 0);
}

static bool matches_text(struct probe_plan *plan, const struct object *object, const char *text)
{
	bool any = false;

	OP_FOR_EACH (pattern, &plan->patterns)
		if (is_for(pattern, object) &&
		    (!fnmatch(pattern->function, text, 0) || !strcmp(pattern->function, text)))
			any = pattern->has_matched = true;
	return any;
}

/* Such clones are called in place of their function. A part or a cold end is not. */
static void cut_clone_suffix(char *name)
{
	static const char *const suffixes[] = { ".isra.", ".constprop.", ".lto_priv.", ".llvm." };

	for (size_t i = 0; i < OP_COUNT_OF(suffixes) && !strstr(name, ".part."); i++)
		if (strstr(name, suffixes[i]))
			*strstr(name, suffixes[i]) = '\0';
}

static void cut_template_arguments(char *name)
{
	size_t depth = 0;
	char *end = name;

	for (const char *next = name; *next; next++) {
		depth += *next == '<' && strchr(next, '>');
		if (!depth)
			*end++ = *next;
		depth -= *next == '>' && depth;
	}
	*end = '\0';
}

static bool matches(struct probe_plan *plan, const struct object *object, const char *name)
{
	OP_AUTO(op_freep) char *brief = op_demangle_brief(name);
	bool any = matches_text(plan, object, name);

	if (!brief && !(strchr(name, '.') && (brief = strdup(name))))
		return any;
	any |= matches_text(plan, object, brief);
	cut_clone_suffix(brief);
	any |= matches_text(plan, object, brief);
	cut_template_arguments(brief);
	return matches_text(plan, object, brief) || any;
}

static int add_function(struct probe_plan *plan, struct file_plan *file,
			struct op_function function, struct op_error *error)
{
	OP_FOR_EACH (known, &file->functions)
		if (known->offset == function.offset)
			return 0;
	if (++plan->function_count > MOST_TRACED_FUNCTIONS)
		return op_fail(error, -E2BIG,
			       "--trace matches more than %d functions; narrow it, as with "
			       "FUNCTION@FILE, or use --trace-all",
			       MOST_TRACED_FUNCTIONS);
	return op_array_push(&file->functions, function) ? 0 : op_fail_memory(error);
}

/* A function goes by one of its names, but can be asked for by any. */
static bool find_alias(struct op_binary *binary, const char *name, struct op_function *function)
{
	uint64_t address;
	uint64_t offset;

	return !op_binary_symbol(binary, name, &address) &&
	       op_binary_offset(binary, 0, address, &offset) &&
	       !op_binary_function(binary, offset, function) && function->offset == offset &&
	       function->name && !is_among(function->name, uncalled);
}

int probe_plan_read(struct probe_plan *plan, const struct object *object, struct op_error *error)
{
	while (plan->files.count <= object->number)
		if (!op_array_push(&plan->files, (struct file_plan){ 0 }))
			return op_fail_memory(error);

	struct file_plan *file = &plan->files.items[object->number];
	struct op_function function;
	int err = 0;

	if (file->is_made || !object->binary)
		return 0;
	file->is_made = true;
	if (find_alias(object->binary, "_dl_debug_state", &function))
		file->loader_hook = function.offset;
	for (uint64_t at = 0, end = UINT64_MAX; !err && at != UINT64_MAX;
	     at = end, end = UINT64_MAX) {
		if (op_binary_run(object->binary, at, &function, &end) || !function.name ||
		    function.offset != at)
			continue;
		file->has_unwinder |= is_among(function.name, unwinders);
		if (!is_among(function.name, uncalled) && matches(plan, object, function.name))
			err = add_function(plan, file, function, error);
	}
	OP_FOR_EACH (pattern, &plan->patterns) {
		if (!err && is_for(pattern, object) &&
		    find_alias(object->binary, pattern->function, &function)) {
			pattern->has_matched = true;
			err = add_function(plan, file, function, error);
		}
	}
	return err;
}

static void exits_free(op_exits *exits)
{
	op_array_free(exits);
}

static bool leaves_for_good(struct op_binary *binary, uint64_t start, const struct op_exit *exit)
{
	uint64_t target = start + (uint64_t)exit->target;
	struct op_function function;

	return !exit->is_unsure &&
	       (!exit->target || (!op_binary_function(binary, target, &function) &&
				  op_function_starts_at(&function, target)));
}

static bool only_returns(const op_exits *exits)
{
	OP_FOR_EACH (exit, exits)
		if (exit->target)
			return false;
	return true;
}

/* The function's entry is the last of the @probes. Only the kernel's return probe sees a call end
 * after a jump, but probes on instructions cannot harm the program. */
static int add_exits(const struct probe_plan *plan, struct op_binary *binary,
		     const struct op_function *function, bool may_replace_return,
		     probe_list *probes)
{
	OP_AUTO(exits_free) op_exits exits = { 0 };
	struct probe back = { function->offset, function->offset, .is_return = true };
	struct op_code_bytes code;
	int err = op_binary_code(binary, function->offset, function->size, &code);

	if (!err)
		err = op_find_exits(code.bytes, code.size, code.machine, &exits);
	if (err == -ENOMEM)
		return err;
	if (may_replace_return && (err || !only_returns(&exits)))
		return op_array_push(probes, back) ? 0 : -ENOMEM;
	/* A call that stayed open would pass for the caller of later ones. */
	if (err) {
		probes->items[probes->count - 1].is_exit = true;
		op_warn(&plan->warner, "calls of %s are counted, but not timed: %s", function->name,
			err == -ENOTSUP
				? "finding them takes arm64, or x86-64 and a build with libipt"
				: "its code cannot be decoded");
		return 0;
	}
	OP_FOR_EACH (exit, &exits) {
		struct probe probe = { function->offset + exit->at, function->offset,
				       .is_exit = true };

		if (!leaves_for_good(binary, function->offset, exit))
			continue;
		if (!exit->at)
			probes->items[probes->count - 1].is_exit = true;
		else if (!op_array_push(probes, probe))
			return -ENOMEM;
	}
	return 0;
}

const probe_list *probe_plan_probes(struct probe_plan *plan, const struct object *object,
				    bool with_unwinder)
{
	struct file_plan *file = &plan->files.items[object->number];
	probe_list *probes = &file->probes[with_unwinder];

	if (probes->count)
		return probes;
	OP_FOR_EACH (function, &file->functions) {
		struct probe entry = { function->offset, function->offset, .is_entry = true };
		bool may_replace_return = !with_unwinder && !is_among(function->name, self_aware);

		if (!op_array_push(probes, entry) ||
		    add_exits(plan, object->binary, function, may_replace_return, probes))
			return NULL;
	}
	return probes;
}

int probe_plan_conclude(const struct probe_plan *plan, struct op_error *error)
{
	if (!plan->function_count)
		return op_fail(error, -ENOENT,
			       "--trace matched no function in the command or its libraries; they "
			       "may be inlined or stripped");
	OP_FOR_EACH (pattern, &plan->patterns)
		if (!pattern->has_matched)
			op_warn(&plan->warner, "--trace: '%s' matched no function",
				pattern->function);
	return 0;
}
