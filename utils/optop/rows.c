#include "utils/optop/rows.h"

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/profile/cgroup.h"
#include "utils/profile/groups.h"
#include "utils/profile/waits.h"

#define NO_CALLER "[no caller recorded]"

/* What is known of a context. */
struct owner {
	struct subject unit;
	struct subject process;
	const char *cmdline;
	bool is_chosen;
};

struct maker {
	struct rows *rows;
	const struct rows_query *query;
	struct lexicon *lexicon;
	const struct odb_samples *sum;
	/* The end of the path: a function and its callers. */
	const struct step *calls;
	size_t call_count;
	/* In step with the rows. */
	OP_SET(struct subject) subjects;
	struct owner *owners;
	/* By frame: one more than its row, or 0. */
	uint32_t *frame_rows;
};

static void maker_free(struct maker *maker)
{
	op_set_free(&maker->subjects);
	free(maker->owners);
	free(maker->frame_rows);
}

void rows_free(struct rows *rows)
{
	op_array_free(&rows->all);
	op_pool_free(&rows->strings);
	*rows = (struct rows){ 0 };
}

bool subject_equal(const struct subject *a, const struct subject *b)
{
	return a->pid == b->pid && !strcmp(a->name, b->name) && !strcmp(a->image, b->image);
}

static struct row *find_row(struct maker *maker, struct row row)
{
	struct rows *rows = maker->rows;
	uint32_t number;

	row.subject.name = op_pool_intern(&rows->strings, row.subject.name);
	row.subject.image = op_pool_intern(&rows->strings, row.subject.image);
	row.detail = op_pool_intern(&rows->strings, row.detail);
	if (!row.subject.name || !row.subject.image || !row.detail ||
	    op_set_intern(&maker->subjects, &row.subject, &number) ||
	    (number == rows->all.count && !op_array_push(&rows->all, row)))
		return NULL;
	return &rows->all.items[number];
}

static int describe_owner(struct maker *maker, const struct odb_context *who, struct owner *owner)
{
	OP_AUTO(op_buffer_free) struct op_buffer unit = { 0 };
	const struct odb_image *program = &maker->sum->images.items[who->application];
	struct odb_labels labels = odb_labels_of(maker->sum, who);
	/* A kernel thread has no program, and a process's threads may have many names. */
	bool goes_by_thread = program->kind != ODB_IMAGE_FILE && who->comm[0];
	const char *command = *labels.cmdline || goes_by_thread ? labels.cmdline : program->name;

	cgroup_unit(labels.cgroup, &unit);
	if (!unit.size)
		op_buffer_printf(&unit, GROUP_NONE);
	*owner = (struct owner){
		{ op_pool_intern(&maker->rows->strings, op_buffer_text(&unit)), "", ODB_NONE },
		{ goes_by_thread ? who->comm : op_base_name(program->name), "", who->tgid },
		who->tgid == ODB_NONE && !goes_by_thread ? GROUP_FOLDED : command,
		true,
	};
	if (unit.failed || !owner->unit.name)
		return -ENOMEM;
	for (const struct step *step = maker->query->path; step < maker->calls; step++)
		owner->is_chosen &=
			subject_equal(&step->subject,
				      step->level == LEVEL_UNITS ? &owner->unit : &owner->process);
	return 0;
}

static struct subject subject_of(const struct function *function)
{
	return (struct subject){ function->symbol, function->image, ODB_NONE };
}

static struct row *row_of_node(struct maker *maker, uint32_t node)
{
	if (node == ODB_NONE)
		return find_row(maker, (struct row){ { NO_CALLER, "", ODB_NONE }, .detail = "" });

	uint32_t frame = maker->sum->nodes.items[node].frame;

	if (maker->frame_rows[frame])
		return &maker->rows->all.items[maker->frame_rows[frame] - 1];

	const struct function *function = lexicon_frame(maker->lexicon, frame);

	if (!function)
		return NULL;

	struct row *row =
		find_row(maker, (struct row){ subject_of(function),
					      strcmp(function->image, ODB_KERNEL_NAME) != 0
						      ? op_base_name(function->image)
						      : "[kernel]",
					      .is_kernel = function->is_kernel });

	if (row)
		maker->frame_rows[frame] = (uint32_t)(row - maker->rows->all.items) + 1;
	return row;
}

static int add_functions(struct maker *maker, const struct odb_count *count, size_t stack)
{
	uint32_t leaf = waits_place(maker->sum, count->node);

	for (uint32_t node = count->node; node != ODB_NONE;
	     node = maker->sum->nodes.items[node].caller) {
		struct row *row = row_of_node(maker, node);

		if (!row)
			return -ENOMEM;
		if (node == leaf)
			amount_add(&row->self, amount_of(count));
		/* Recursion counts once. */
		if (row->last_stack != stack)
			amount_add(&row->total, amount_of(count));
		row->last_stack = stack;
	}
	amount_add(&maker->rows->sum, amount_of(count));
	return 0;
}

/* Whether *node is in the function of @step: 1, 0 or -ENOMEM. If so, move it out of that, and out
 * of its calls to itself. */
static int pass(struct maker *maker, const struct step *step, uint32_t *node)
{
	int passed = 0;

	for (; *node != ODB_NONE; *node = maker->sum->nodes.items[*node].caller) {
		const struct function *function =
			lexicon_frame(maker->lexicon, maker->sum->nodes.items[*node].frame);

		if (!function)
			return -ENOMEM;

		struct subject subject = subject_of(function);

		if (!subject_equal(&subject, &step->subject))
			break;
		passed = 1;
	}
	return passed;
}

static int add_caller(struct maker *maker, const struct odb_count *count)
{
	uint32_t leaf = waits_place(maker->sum, count->node);

	for (uint32_t start = count->node; start != ODB_NONE;
	     start = maker->sum->nodes.items[start].caller) {
		uint32_t node = start;
		int matches = 1;

		for (size_t i = 0; matches > 0 && i < maker->call_count; i++)
			matches = pass(maker, &maker->calls[i], &node);
		if (!matches)
			continue;

		struct row *row = matches > 0 ? row_of_node(maker, node) : NULL;

		if (!row)
			return -ENOMEM;
		if (start == leaf)
			amount_add(&row->self, amount_of(count));
		amount_add(&row->total, amount_of(count));
		amount_add(&maker->rows->sum, amount_of(count));
		break;
	}
	return 0;
}

static int add_owner(struct maker *maker, const struct odb_count *count, const struct owner *owner)
{
	bool is_unit = maker->query->level == LEVEL_UNITS;
	struct row *row = find_row(maker, (struct row){ is_unit ? owner->unit : owner->process,
							.detail = is_unit ? "" : owner->cmdline });

	if (!row)
		return -ENOMEM;
	amount_add(&row->self, amount_of(count));
	amount_add(&row->total, amount_of(count));
	amount_add(&maker->rows->sum, amount_of(count));
	return 0;
}

static int add_count(struct maker *maker, const struct odb_count *count, size_t stack)
{
	struct owner *owner = &maker->owners[count->context];

	if (!owner->unit.name &&
	    describe_owner(maker, &maker->sum->contexts.items[count->context], owner))
		return -ENOMEM;
	if (!owner->is_chosen)
		return 0;
	if (maker->query->level == LEVEL_FUNCTIONS)
		return add_functions(maker, count, stack);
	return maker->query->level == LEVEL_CALLERS ? add_caller(maker, count)
						    : add_owner(maker, count, owner);
}

static int by_name(const struct row *a, const struct row *b)
{
	int order = strcmp(a->subject.name, b->subject.name);

	if (!order)
		order = strcmp(a->subject.image, b->subject.image);
	return order ? order : OP_COMPARE(a->subject.pid, b->subject.pid);
}

static int by_total(const void *first, const void *second)
{
	const struct row *a = first;
	const struct row *b = second;

	if (a->total.weight != b->total.weight)
		return OP_COMPARE(b->total.weight, a->total.weight);
	return a->self.weight != b->self.weight ? OP_COMPARE(b->self.weight, a->self.weight)
						: by_name(a, b);
}

static int by_self(const void *first, const void *second)
{
	const struct row *a = first;
	const struct row *b = second;

	return a->self.weight != b->self.weight ? OP_COMPARE(b->self.weight, a->self.weight)
						: by_total(a, b);
}

static void keep_found(struct rows *rows, const char *text)
{
	size_t kept = 0;

	OP_FOR_EACH (row, &rows->all)
		if (strcasestr(row->subject.name, text) || strcasestr(row->detail, text))
			rows->all.items[kept++] = *row;
	rows->all.count = kept;
}

int rows_make(struct rows *rows, const struct rows_query *query, struct lexicon *lexicon)
{
	const struct odb_samples *sum = &lexicon->profile->sum;
	OP_AUTO(maker_free)
	struct maker maker = { rows,
			       query,
			       lexicon,
			       sum,
			       .calls = query->path,
			       .call_count = query->depth,
			       .owners = calloc(sum->contexts.count + 1, sizeof(struct owner)),
			       .frame_rows = calloc(sum->frames.count + 1, sizeof(uint32_t)) };
	size_t stack = 0;

	if (!maker.owners || !maker.frame_rows)
		return -ENOMEM;
	for (; maker.call_count && maker.calls->level < LEVEL_FUNCTIONS; maker.call_count--)
		maker.calls++;
	OP_FOR_EACH (count, &sum->counters.items[query->counter].counts[ODB_STACKS])
		if (add_count(&maker, count, ++stack))
			return -ENOMEM;
	keep_found(rows, query->search);
	op_array_sort(&rows->all, query->is_by_total ? by_total : by_self);
	return 0;
}
