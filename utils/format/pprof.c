#include "utils/format/pprof.h"

#include <limits.h>
#include <sys/param.h>
#include <zlib.h>

#include "libop/base/cleanup.h"
#include "utils/format/export.h"
#include "utils/format/format.h"
#include "utils/format/pprof_message.h"

typedef OP_ARRAY(struct pprof_sample) sample_list;

static void sample_list_free(sample_list *list)
{
	op_array_free(list);
}

/* The keys are a node and a group. */
static int list_sums(const struct sums *sums, sample_list *list)
{
	for (size_t i = 0; i < sums->keys.count; i++) {
		struct sums_key key = sums->keys.items[i];

		if (!op_array_push(list,
				   (struct pprof_sample){ key.first, key.second,
							  &sums->values.items[i * sums->width] }))
			return -ENOMEM;
	}
	return 0;
}

static int add_counter(struct sums *sums, struct groups *groups, uint32_t counter, size_t column)
{
	const odb_counts *counts = &groups->profile->sum.counters.items[counter].counts[ODB_STACKS];
	uint32_t group = 0;

	OP_FOR_EACH (count, counts) {
		if ((count == counts->items || count->context != count[-1].context) &&
		    groups_find(groups, count, &group))
			return -ENOMEM;

		int64_t *row = sums_row(sums, (struct sums_key){ count->node, group });

		if (!row)
			return -ENOMEM;
		sums_add(&row[column], count->samples);
		sums_add(&row[column + 1], count->weight);
	}
	return 0;
}

static int heaviest_first(const void *a, const void *b)
{
	const struct pprof_sample *left = a;
	const struct pprof_sample *right = b;

	return left->values[1] != right->values[1] ? OP_COMPARE(right->values[1], left->values[1])
						   : OP_COMPARE(left->values, right->values);
}

/* Pack at most @most of the samples, which are in order of weight. A quarter of those may be the
 * sums of the others by their labels. */
static int pack_folded(struct pprof_content content, size_t most, struct op_buffer *out)
{
	OP_AUTO(sums_free) struct sums rest = { .width = 2 * (size_t)content.counters };
	OP_AUTO(sample_list_free) sample_list list = { 0 };
	size_t groups = MIN(content.groups->all.count, most / 4);
	size_t kept = most - 1 - groups;

	for (size_t i = 0; i < kept; i++)
		if (!op_array_push(&list, content.samples[i]))
			return -ENOMEM;

	OP_AUTO(op_freep) bool *has_room = calloc(content.groups->all.count + 1, sizeof(bool));

	for (size_t i = kept; has_room && i < content.count; i++) {
		const struct pprof_sample *sample = &content.samples[i];

		if (groups && !has_room[sample->group]) {
			has_room[sample->group] = true;
			groups--;
		}

		struct sums_key key = { ODB_NONE,
					has_room[sample->group] ? sample->group : ODB_NONE };
		int64_t *row = sums_row(&rest, key);

		if (!row)
			return -ENOMEM;
		for (size_t column = 0; column < rest.width; column++)
			sums_add(&row[column], (uint64_t)sample->values[column]);
	}
	if (!has_room || list_sums(&rest, &list))
		return -ENOMEM;
	content.samples = list.items;
	content.count = list.count;
	return pprof_message_pack(&content, out);
}

static int pack_within(const struct pprof_content *content, const struct pprof_options *options,
		       struct op_buffer *out)
{
	size_t most = MIN(content->count, options->most_samples ?: SIZE_MAX);

	for (;;) {
		int err = most < content->count ? pack_folded(*content, most, out)
						: pprof_message_pack(content, out);

		if (err || !options->most_bytes || out->size <= options->most_bytes)
			return err;
		if (most <= 1)
			return -EMSGSIZE;

		/* A little less than in proportion, since samples share the tables. */
		double share = 0.9 * (double)options->most_bytes / (double)out->size;

		most = MAX((size_t)((double)most * share), 1);
		out->size = 0;
	}
}

static int add_gzipped(struct op_buffer *out, const struct op_buffer *plain)
{
	enum { WITH_GZIP_HEADER = 16, USUAL_MEMORY_LEVEL = 8 };
	z_stream stream = { .next_in = (Bytef *)plain->data, .avail_in = (uInt)plain->size };

	/* No reader of protocol buffers takes more. */
	if (plain->size > INT_MAX)
		return -EMSGSIZE;
	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + WITH_GZIP_HEADER,
			 USUAL_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	stream.avail_out = (uInt)deflateBound(&stream, plain->size);
	stream.next_out = op_buffer_extend(out, stream.avail_out);

	bool is_done = stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END;

	if (is_done)
		out->size -= stream.avail_out;
	deflateEnd(&stream);
	return is_done ? 0 : -ENOMEM;
}

int pprof_encode(struct op_buffer *out, const struct profile *profile, struct namer *namer,
		 const struct pprof_options *options)
{
	uint32_t counters = options->has_later_counters
				    ? (uint32_t)profile->sum.counters.count - options->counter
				    : 1;
	OP_AUTO(groups_free)
	struct groups groups = { .keys = options->labels, .profile = profile, .namer = namer };
	OP_AUTO(sums_free) struct sums sums = { .width = 2 * (size_t)counters };
	OP_AUTO(sample_list_free) sample_list list = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer plain = { 0 };

	for (uint32_t i = 0; i < counters; i++)
		if (add_counter(&sums, &groups, options->counter + i, 2 * (size_t)i))
			return -ENOMEM;
	if (list_sums(&sums, &list))
		return -ENOMEM;
	op_array_sort(&list, heaviest_first);

	struct pprof_content content = { &groups, options->counter, counters, list.items,
					 list.count };
	int err = pack_within(&content, options, &plain);

	if (err || options->is_gzipped)
		return err ? err : add_gzipped(out, &plain);
	op_buffer_add(out, plain.data, plain.size);
	return out->failed ? -ENOMEM : 0;
}

struct group_keys pprof_usual_labels(void)
{
	static const char *const names[] = { "app",  "comm",	  "pid", "tid",	  "cpu",
					     "unit", "container", "pod", "cgroup" };
	struct group_keys keys = { 0 };

	for (; keys.count < OP_COUNT_OF(names); keys.count++)
		keys.items[keys.count] = group_key_named(names[keys.count]);
	return keys;
}

static bool is_merged(const struct group_key *key, const struct report_options *options)
{
	if (key->separate == OP_SEPARATE_CPU)
		return options->merges_cpus;
	if (key->separate == OP_SEPARATE_THREAD)
		return options->merges_threads || options->merges_processes;
	return key->aspect == PROFILE_PROCESS && options->merges_processes;
}

static struct group_keys labels_for(const struct report_options *options)
{
	struct group_keys usual = pprof_usual_labels();
	struct group_keys keys = options->keys;

	for (size_t i = 0; !options->keys.count && i < usual.count; i++)
		if (!is_merged(usual.items[i], options))
			keys.items[keys.count++] = usual.items[i];
	return keys;
}

int format_pprof(FILE *out, const struct profile *profile, struct namer *namer,
		 const struct format_options *options)
{
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };
	int err = pprof_encode(&bytes, profile, namer,
			       &(struct pprof_options){
				       .has_later_counters = true,
				       .labels = labels_for(&options->report),
				       .is_gzipped = true,
			       });

	if (!err)
		fwrite(bytes.data, 1, bytes.size, out);
	return err;
}
