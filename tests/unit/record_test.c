/* The decoder against the layouts in <linux/perf_event.h>. */
#include "libop/perf/record.h"
#include "tests/unit/raw.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

#define TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define ALL_VALUES (TIMES | PERF_FORMAT_ID | PERF_FORMAT_LOST)

/* Decoded fields are printed as hexadecimal numbers and compared with the text in a table. */
#define show(out, ...)                                                                             \
	show_words(out,                                                                            \
		   (struct op_words){ (uint64_t[]){ __VA_ARGS__ },                                 \
				      sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t) })

static void show_words(struct op_buffer *out, struct op_words words)
{
	for (size_t i = 0; i < words.count; i++)
		op_buffer_printf(out, "%s%" PRIx64, out->size ? " " : "", words.words[i]);
}

static void show_bytes(struct op_buffer *out, struct op_bytes bytes)
{
	op_buffer_printf(out, "%s<", out->size ? " " : "");
	for (size_t i = 0; i < bytes.size; i++)
		op_buffer_printf(out, "%02x", bytes.data[i]);
	op_buffer_printf(out, ">");
}

static void show_read(struct op_buffer *out, const struct op_read *read)
{
	show(out, read->time_enabled, read->time_running);
	for (size_t i = 0; i < read->count; i++) {
		struct op_read_value value = op_read_value(read, i);

		show(out, value.value, value.id, value.lost);
	}
}

static void show_field(struct op_buffer *out, uint64_t field, const struct op_sample *sample)
{
	const struct op_branches *branches = &sample->branches;

	switch (field) {
	case PERF_SAMPLE_TID:
		show(out, sample->pid, sample->tid);
		break;
	case PERF_SAMPLE_CPU:
		show(out, sample->cpu);
		break;
	case PERF_SAMPLE_READ:
		show_read(out, &sample->read);
		break;
	case PERF_SAMPLE_CALLCHAIN:
		show_words(out, sample->callchain);
		break;
	case PERF_SAMPLE_RAW:
		show_bytes(out, sample->raw);
		break;
	case PERF_SAMPLE_BRANCH_STACK:
		show(out, branches->hardware_index);
		for (size_t i = 0; i < branches->count; i++) {
			const struct perf_branch_entry *entry = &branches->entries[i];

			show(out, entry->from, entry->to, entry->mispred,
			     branches->counters ? branches->counters[i] : 0);
		}
		break;
	case PERF_SAMPLE_REGS_USER:
		show(out, sample->user_registers.abi);
		show_words(out, sample->user_registers.values);
		break;
	case PERF_SAMPLE_STACK_USER:
		show_bytes(out, sample->user_stack);
		break;
	case PERF_SAMPLE_WEIGHT_STRUCT:
		show(out, sample->weight.var1_dw, sample->weight.var2_w, sample->weight.var3_w);
		break;
	case PERF_SAMPLE_REGS_INTR:
		show(out, sample->interrupt_registers.abi);
		show_words(out, sample->interrupt_registers.values);
		break;
	default:
		show_bytes(out, sample->aux);
	}
}

#define PLAIN(type, member, value)                                                                 \
	{                                                                                          \
		type, WORDS(value), .offset = offsetof(struct op_sample, member)                   \
	}

/* In the order in which the kernel writes them; neighbours of one type are alternatives. */
static const struct field {
	uint64_t type;
	struct words words;
	/* NULL for a single word, which goes to this offset. */
	const char *shown;
	size_t offset;
	uint64_t read_format;
	uint64_t branch_type;
} fields[] = {
	PLAIN(PERF_SAMPLE_IDENTIFIER, id, 0x1d),
	PLAIN(PERF_SAMPLE_IP, ip, 0xffffffff81000010),
	{ PERF_SAMPLE_TID, WORDS(PAIR(0x10, 0x11)), "10 11" },
	PLAIN(PERF_SAMPLE_TIME, time, 0x123456789a),
	PLAIN(PERF_SAMPLE_ADDR, addr, 0xadd),
	PLAIN(PERF_SAMPLE_ID, id, 0x1d),
	PLAIN(PERF_SAMPLE_STREAM_ID, stream_id, 0x51d),
	{ PERF_SAMPLE_CPU, WORDS(PAIR(3, 0xdead)), "3" },
	PLAIN(PERF_SAMPLE_PERIOD, period, 250000),
	{ PERF_SAMPLE_READ, WORDS(1), "0 0 1 0 0" },
	{ PERF_SAMPLE_READ, WORDS(1, 2, 3, 4, 5), "2 3 1 4 5", .read_format = ALL_VALUES },
	{ PERF_SAMPLE_READ, WORDS(1, 3, 5), "0 3 1 0 5",
	  .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_LOST },
	{ PERF_SAMPLE_READ, WORDS(2, 7, 8), "0 0 7 0 0 8 0 0", .read_format = PERF_FORMAT_GROUP },
	{ PERF_SAMPLE_READ, WORDS(2, 0xe, 0xf, 1, 2, 3, 4, 5, 6), "e f 1 2 3 4 5 6",
	  .read_format = PERF_FORMAT_GROUP | ALL_VALUES },
	{ PERF_SAMPLE_CALLCHAIN, WORDS(0), "" },
	{ PERF_SAMPLE_CALLCHAIN, WORDS(3, 0xa, 0xb, 0xc), "a b c" },
	{ PERF_SAMPLE_RAW, WORDS(PAIR(12, 0x04030201), 5), "<010203040500000000000000>" },
	{ PERF_SAMPLE_BRANCH_STACK, WORDS(1, 0xa, 0xb, 1), "0 a b 1 0" },
	{ PERF_SAMPLE_BRANCH_STACK, WORDS(0, 9), "9", .branch_type = PERF_SAMPLE_BRANCH_HW_INDEX },
	{ PERF_SAMPLE_BRANCH_STACK, WORDS(2, 9, 0xa, 0xb, 1, 0xc, 0xd, 0, 5, 6),
	  "9 a b 1 5 c d 0 6", .branch_type = PERF_SAMPLE_BRANCH_HW_INDEX | 1 << 19 },
	{ PERF_SAMPLE_REGS_USER, WORDS(PERF_SAMPLE_REGS_ABI_NONE), "0" },
	{ PERF_SAMPLE_REGS_USER, WORDS(PERF_SAMPLE_REGS_ABI_64, 0xa, 0xb, 0xc), "2 a b c" },
	{ PERF_SAMPLE_STACK_USER, WORDS(0), "<>" },
	{ PERF_SAMPLE_STACK_USER, WORDS(16, 0x44332211, 0, 3), "<112233>" },
	PLAIN(PERF_SAMPLE_WEIGHT, weight.full, 0x100000077),
	{ PERF_SAMPLE_WEIGHT_STRUCT, WORDS(PAIR(1, 0x30002)), "1 2 3" },
	PLAIN(PERF_SAMPLE_DATA_SRC, data_source, 0xd5),
	PLAIN(PERF_SAMPLE_TRANSACTION, transaction, 0x7a),
	{ PERF_SAMPLE_REGS_INTR, WORDS(PERF_SAMPLE_REGS_ABI_NONE), "0" },
	{ PERF_SAMPLE_REGS_INTR, WORDS(PERF_SAMPLE_REGS_ABI_32, 0xd, 0xe), "1 d e" },
	PLAIN(PERF_SAMPLE_PHYS_ADDR, physical_addr, 0xf00),
	PLAIN(PERF_SAMPLE_CGROUP, cgroup, 0xc6),
	PLAIN(PERF_SAMPLE_DATA_PAGE_SIZE, data_page_size, 2 << 20),
	PLAIN(PERF_SAMPLE_CODE_PAGE_SIZE, code_page_size, 4096),
	{ PERF_SAMPLE_AUX, WORDS(8, 0xbeef), "<efbe000000000000>" },
};

/* Build a sample of the fields whose bits are in @chosen; decode it, and every cut of it. */
static void check_sample(uint64_t chosen)
{
	struct op_layout layout = { .regs_user_mask = 0x8000000000000101, .regs_intr_mask = 0x30 };
	union raw raw = raw_begin(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
	struct op_sample sample = { 0 };

	for (size_t i = 0; i < OP_COUNT_OF(fields); i++) {
		if (!(chosen >> i & 1))
			continue;
		layout.sample_type |= fields[i].type;
		layout.read_format |= fields[i].read_format;
		layout.branch_sample_type |= fields[i].branch_type;
		raw_add_words(&raw, &fields[i].words);
	}
	require(op_sample_decode(&layout, &raw.header, &sample));
	require(sample.misc == PERF_RECORD_MISC_USER);
	require(op_record_time(&layout, &raw.header) == sample.time);
	for (size_t i = 0; i < OP_COUNT_OF(fields); i++) {
		OP_AUTO(op_buffer_free) struct op_buffer shown = { 0 };

		if (!(chosen >> i & 1))
			continue;
		if (fields[i].shown) {
			show_field(&shown, fields[i].type, &sample);
			ck_assert_str_eq(op_buffer_text(&shown), fields[i].shown);
		} else {
			ck_assert_mem_eq((char *)&sample + fields[i].offset, fields[i].words.at, 8);
		}
	}
	for (size_t size = sizeof(raw.header); size < raw.header.size; size++) {
		OP_AUTO(op_freep) struct perf_event_header *cut = raw_cut(&raw, size);

		require(!op_sample_decode(&layout, cut, &sample));
		op_record_time(&layout, cut);
	}
}

START_TEST(each_sample_field_decodes_alone_and_never_when_cut)
{
	for (size_t i = 0; i < OP_COUNT_OF(fields); i++)
		check_sample(UINT64_C(1) << i);
}
END_TEST

START_TEST(sample_fields_decode_together_and_never_when_cut)
{
	struct rng rng = { 0 };

	for (int round = 0; round < 100; round++) {
		uint64_t chosen = 0;

		/* Even rounds have every field, odd ones about half of them. */
		for (size_t first = 0, end; first < OP_COUNT_OF(fields); first = end) {
			for (end = first + 1; end < OP_COUNT_OF(fields); end++)
				if (fields[end].type != fields[first].type &&
				    fields[end].type != PERF_SAMPLE_WEIGHT_STRUCT)
					break;
			if (round % 2 == 0 || rng_below(&rng, 2))
				chosen |= UINT64_C(1) << (first + rng_below(&rng, end - first));
		}
		check_sample(chosen);
	}
}
END_TEST

static const struct {
	struct op_layout layout;
	struct words words;
} impossible_samples[] = {
	/* The counts of these three are small once multiplied by the size of an entry. */
	{ { PERF_SAMPLE_CALLCHAIN }, WORDS((UINT64_C(1) << 61) + 1, 0) },
	{ { PERF_SAMPLE_BRANCH_STACK }, WORDS(UINT64_C(1) << 61, 0) },
	{ { PERF_SAMPLE_READ, PERF_FORMAT_GROUP }, WORDS(UINT64_C(1) << 61, 0) },
	{ { PERF_SAMPLE_RAW | PERF_SAMPLE_WEIGHT }, WORDS(PAIR(5, 0), 0, 0) },
	{ { PERF_SAMPLE_STACK_USER }, WORDS(8, 0, 9) },
	{ { PERF_SAMPLE_AUX }, WORDS(UINT64_MAX, 0) },
};

START_TEST(sample_with_impossible_sizes_is_refused)
{
	union raw raw = raw_begin(PERF_RECORD_SAMPLE, 0);
	struct op_sample sample = { 0 };

	raw_add_words(&raw, &impossible_samples[_i].words);
	ck_assert(!op_sample_decode(&impossible_samples[_i].layout, &raw.header, &sample));
}
END_TEST

static void show_record(struct op_buffer *out, const struct op_record *record)
{
	const struct op_mmap *mmap = &record->mmap;

	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		show(out, record->pid, record->tid, mmap->start, mmap->size, mmap->offset,
		     mmap->major, mmap->minor, mmap->inode, mmap->generation, mmap->prot,
		     mmap->flags);
		show_bytes(out, mmap->build_id);
		op_buffer_printf(out, " %s", mmap->path);
		break;
	case PERF_RECORD_COMM:
		show(out, record->pid, record->tid);
		op_buffer_printf(out, " %s", record->comm);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		show(out, record->pid, record->tid, record->other.pid, record->other.tid,
		     record->time);
		break;
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		show(out, record->lost);
		break;
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		show(out, record->time, record->id, record->stream_id);
		break;
	case PERF_RECORD_READ:
		show_read(out, &record->read);
		break;
	case PERF_RECORD_AUX:
		show(out, record->aux.offset, record->aux.size, record->aux.flags);
		break;
	case PERF_RECORD_ITRACE_START:
		show(out, record->pid, record->tid);
		break;
	case PERF_RECORD_SWITCH_CPU_WIDE:
		show(out, record->other.pid, record->other.tid);
		break;
	case PERF_RECORD_NAMESPACES:
		for (size_t i = 0; i < record->namespaces.count; i++)
			show(out, record->namespaces.links[i].dev, record->namespaces.links[i].ino);
		break;
	case PERF_RECORD_KSYMBOL:
		show(out, record->ksymbol.address, record->ksymbol.size, record->ksymbol.type,
		     record->ksymbol.flags);
		op_buffer_printf(out, " %s", record->ksymbol.name);
		break;
	case PERF_RECORD_BPF_EVENT:
		show(out, record->bpf.type, record->bpf.flags, record->bpf.id);
		show_bytes(out, (struct op_bytes){ record->bpf.tag, sizeof(record->bpf.tag) });
		break;
	case PERF_RECORD_CGROUP:
		show(out, record->cgroup.id);
		op_buffer_printf(out, " %s", record->cgroup.path);
		break;
	case PERF_RECORD_TEXT_POKE:
		show(out, record->text_poke.address);
		show_bytes(out, record->text_poke.before);
		show_bytes(out, record->text_poke.after);
		break;
	case PERF_RECORD_AUX_OUTPUT_HW_ID:
		show(out, record->hardware_id);
		break;
	case OP_RECORD_CALLCHAIN_DEFERRED:
		show(out, record->deferred.cookie);
		show_words(out, record->deferred.callchain);
		break;
	default:
		break;
	}
}

#define TASK PAIR(0x10, 0x11)

/* No body has padding, so every cut takes something away. */
static const struct side_record {
	uint64_t type;
	struct words words;
	const char *shown;
	const char *text;
	uint16_t misc;
} side_records[] = {
	{ PERF_RECORD_MMAP, WORDS(TASK, 1, 2, 3), "10 11 1 2 3 0 0 0 0 0 0 <> /bin/sh", "/bin/sh" },
	{ PERF_RECORD_MMAP2, WORDS(TASK, 1, 2, 3, PAIR(4, 5), 6, 7, PAIR(8, 9)),
	  "10 11 1 2 3 4 5 6 7 8 9 <> /bin/sh", "/bin/sh" },
	{ PERF_RECORD_MMAP2, WORDS(TASK, 1, 2, 3, PAIR(5, 0x44332211), 0x6655, 0, PAIR(8, 9)),
	  "10 11 1 2 3 0 0 0 0 8 9 <1122334455> /bin/sh", "/bin/sh",
	  PERF_RECORD_MISC_MMAP_BUILD_ID },
	{ PERF_RECORD_COMM, WORDS(TASK), "10 11 fifteen-letters", "fifteen-letters",
	  PERF_RECORD_MISC_COMM_EXEC },
	{ PERF_RECORD_FORK, WORDS(PAIR(1, 2), PAIR(3, 4), 0x77), "1 3 2 4 77" },
	{ PERF_RECORD_EXIT, WORDS(PAIR(1, 2), PAIR(3, 4), 0x77), "1 3 2 4 77" },
	{ PERF_RECORD_LOST, WORDS(0x1d, 9), "9" },
	{ PERF_RECORD_LOST_SAMPLES, WORDS(9), "9" },
	{ PERF_RECORD_THROTTLE, WORDS(0x77, 0x1d, 0x51d), "77 1d 51d" },
	{ PERF_RECORD_UNTHROTTLE, WORDS(0x77, 0x1d, 0x51d), "77 1d 51d" },
	{ PERF_RECORD_READ, WORDS(TASK, 1, 2, 3), "2 3 1 0 0" },
	{ PERF_RECORD_AUX, WORDS(1, 2, 3), "1 2 3" },
	{ PERF_RECORD_ITRACE_START, WORDS(TASK), "10 11" },
	{ PERF_RECORD_SWITCH, { 0 }, "", .misc = PERF_RECORD_MISC_SWITCH_OUT },
	{ PERF_RECORD_SWITCH_CPU_WIDE, WORDS(PAIR(5, 6)), "5 6",
	  .misc = PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT },
	{ PERF_RECORD_NAMESPACES, WORDS(TASK, 2, 0xa, 0xb, 0xc, 0xd), "a b c d" },
	{ PERF_RECORD_KSYMBOL, WORDS(0xa, PAIR(0x40, 0x10002)), "a 40 2 1 bpf_abc", "bpf_abc" },
	{ PERF_RECORD_BPF_EVENT, WORDS(PAIR(0x20001, 3), 0xbeef), "1 2 3 <efbe000000000000>" },
	{ PERF_RECORD_CGROUP, WORDS(0xc6), "c6 /system", "/system" },
	{ PERF_RECORD_TEXT_POKE, WORDS(0xa, PAIR(0x30001, 0x44332211)), "a <11> <223344>" },
	{ PERF_RECORD_AUX_OUTPUT_HW_ID, WORDS(7), "7" },
	{ 22, WORDS(0xc0, 2, 0xa, 0xb), "c0 a b" },
	/* From a future kernel. */
	{ 63, { 0 }, "" },
};

/* The trailer's fields, in the kernel's order. */
static const struct {
	uint64_t type;
	uint64_t word;
} trailer[] = {
	{ PERF_SAMPLE_TID, PAIR(0x20, 0x21) },
	{ PERF_SAMPLE_TIME, 0x77 },
	{ PERF_SAMPLE_ID, 0x1d },
	{ PERF_SAMPLE_STREAM_ID, 0x51d },
	{ PERF_SAMPLE_CPU, 3 },
	{ PERF_SAMPLE_IDENTIFIER, 0x1d },
};

/* @parts has a bit for each field of the trailer. */
static union raw build_side_record(const struct side_record *side, unsigned parts,
				   struct op_layout *layout)
{
	union raw raw = raw_begin(side->type, side->misc);

	*layout = (struct op_layout){ PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD, TIMES,
				      .sample_id_all = parts };
	raw_add_words(&raw, &side->words);
	if (side->text)
		raw_add_text(&raw, side->text);
	for (size_t i = 0; i < OP_COUNT_OF(trailer); i++) {
		if (parts >> i & 1) {
			layout->sample_type |= trailer[i].type;
			raw_add(&raw, trailer[i].word);
		}
	}
	return raw;
}

START_TEST(side_record_decodes_with_any_trailer_and_never_when_cut)
{
	const struct side_record *side = &side_records[_i];

	for (unsigned parts = 0; parts < 1U << OP_COUNT_OF(trailer); parts++) {
		OP_AUTO(op_buffer_free) struct op_buffer shown = { 0 };
		struct op_layout layout;
		struct op_record record = { 0 };
		union raw raw = build_side_record(side, parts, &layout);
		uint64_t time = layout.sample_type & PERF_SAMPLE_TIME ? 0x77 : 0;

		require(op_record_decode(&layout, &raw.header, &record));
		require(record.type == side->type && record.misc == side->misc);
		require(op_record_time(&layout, &raw.header) == time);
		show_record(&shown, &record);
		ck_assert_str_eq(op_buffer_text(&shown), side->shown);
		for (size_t size = sizeof(raw.header); size < raw.header.size; size++) {
			OP_AUTO(op_freep) struct perf_event_header *cut = raw_cut(&raw, size);

			record = (struct op_record){ 0 };
			require(!op_record_decode(&layout, cut, &record));
			op_record_time(&layout, cut);
		}
	}
}
END_TEST

START_TEST(trailer_says_who_switched_where_and_when)
{
	for (unsigned parts = 0; parts < 1U << OP_COUNT_OF(trailer); parts++) {
		struct op_layout layout;
		struct op_record record = { 0 };
		union raw raw = build_side_record(&(struct side_record){ PERF_RECORD_SWITCH },
						  parts, &layout);
		uint64_t type = layout.sample_type;

		require(op_record_decode(&layout, &raw.header, &record));
		require(PAIR(record.pid, record.tid) ==
			(type & PERF_SAMPLE_TID ? PAIR(0x20, 0x21) : 0));
		require(record.time == (type & PERF_SAMPLE_TIME ? 0x77 : 0));
		require(record.id == (type & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER) ? 0x1d : 0));
		require(record.stream_id == (type & PERF_SAMPLE_STREAM_ID ? 0x51d : 0));
		require(record.cpu == (type & PERF_SAMPLE_CPU ? 3 : 0));
	}
}
END_TEST

static const struct side_record impossible_records[] = {
	{ PERF_RECORD_MMAP2, WORDS(TASK, 1, 2, 3, 21, 0, 0, 0), .text = "build id too long",
	  .misc = PERF_RECORD_MISC_MMAP_BUILD_ID },
	{ PERF_RECORD_NAMESPACES, WORDS(TASK, UINT64_C(1) << 60, 0) },
	/* The name has no end but the zeros in the trailer. */
	{ PERF_RECORD_COMM, WORDS(TASK, UINT64_MAX) },
	{ OP_RECORD_GAP, WORDS(0) },
};

START_TEST(impossible_side_record_is_refused)
{
	struct op_layout layout;
	struct op_record record = { 0 };
	union raw raw = build_side_record(&impossible_records[_i], 3, &layout);

	ck_assert(!op_record_decode(&layout, &raw.header, &record));
}
END_TEST

void add_record_tests(TCase *tests)
{
	tcase_add_test(tests, each_sample_field_decodes_alone_and_never_when_cut);
	tcase_add_test(tests, sample_fields_decode_together_and_never_when_cut);
	add_table_test(tests, sample_with_impossible_sizes_is_refused, impossible_samples);
	add_table_test(tests, side_record_decodes_with_any_trailer_and_never_when_cut,
		       side_records);
	tcase_add_test(tests, trailer_says_who_switched_where_and_when);
	add_table_test(tests, impossible_side_record_is_refused, impossible_records);
}
