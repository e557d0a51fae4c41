/* For the system tests: compares our unwinder with libdw's. Prints each difference, and then
 * "compared N, different N".
 *
 * compare stacks PID COUNT   frame by frame, on so many copies of a running thread's stack
 * compare rules FILE         the rule at both ends of each row of its table, for any architecture
 */
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>

#include "libop/base/cleanup.h"
#include "libop/perf/ring.h"
#include "libop/symbols/object.h"
#include "libop/unwind/compile.h"
#include "libop/unwind/walk.h"

enum { MOST_FRAMES = 1024, MOST_MAPPINGS = 256, RING_SIZE = 256 << 10, PATIENCE_MS = 30000 };

static size_t compared;
static size_t different;

static void check(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "compare: cannot %s\n", what);
	exit(EXIT_FAILURE);
}

static struct op_cursor map_file(const char *path)
{
	OP_AUTO(op_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct op_cursor bytes;

	check(!op_map_whole_file(fd, &bytes), "map a file");
	return bytes;
}

static struct mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	struct op_unwind_table table;
} mappings[MOST_MAPPINGS];

static void compile_mappings(pid_t pid)
{
	struct mapping *next = mappings;
	char line[4096];

	snprintf(line, sizeof(line), "/proc/%d/maps", pid);

	FILE *maps = fopen(line, "re");

	check(maps, "read the mappings");
	while (fgets(line, sizeof(line), maps) && next < mappings + MOST_MAPPINGS) {
		char *path = strchr(line, '/');
		char *rest;

		if (!path || !strstr(line, " r-xp "))
			continue;
		path[strcspn(path, "\n")] = '\0';
		next->start = strtoull(line, &rest, 16);
		next->end = strtoull(rest + 1, &rest, 16);
		next->offset = strtoull(rest + strlen(" r-xp "), NULL, 16);
		check(!op_unwind_compile(map_file(path), op_native_architecture(), &next++->table),
		      "compile a table");
	}
	fclose(maps);
}

struct stack {
	uint64_t frames[MOST_FRAMES];
	size_t count;
};

/* NULL outside the files. */
static const struct op_rule *rule_at(uint64_t address)
{
	for (const struct mapping *mapping = mappings; mapping < mappings + MOST_MAPPINGS;
	     mapping++)
		if (address >= mapping->start && address < mapping->end)
			return op_unwind_rule(&mapping->table,
					      address - mapping->start + mapping->offset);
	return NULL;
}

/* Returns false if it leads through code without a description, where libdw guesses otherwise. */
static bool unwind_by_tables(struct op_walk walk, struct stack *stack)
{
	for (enum op_step step = OP_STEP_TO_CALLER;
	     step == OP_STEP_TO_CALLER && stack->count < MOST_FRAMES;) {
		const struct op_rule *rule = rule_at(op_frame_address(&walk.frame));

		if (!rule)
			return !walk.frame.is_interrupted;
		if (rule->kind == OP_RULE_FRAME_POINTER)
			return false;
		stack->frames[stack->count++] = walk.frame.pc;
		step = op_walk_step(&walk, rule);
	}
	return true;
}

static pid_t next_thread(Dwfl *dwfl, void *walk, void **argument)
{
	*argument = walk;
	return dwfl_pid(dwfl);
}

static bool get_thread(Dwfl *dwfl, pid_t tid, void *walk, void **argument)
{
	return next_thread(dwfl, walk, argument) == tid;
}

static bool read_memory(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *ret, void *argument)
{
	const struct op_walk *walk = argument;
	struct op_cursor word = op_bytes_slice(op_cursor_over(walk->stack.data, walk->stack.size),
					       address - walk->stack_start, sizeof(*ret));

	(void)dwfl;
	*ret = op_cursor_u64(&word);
	return !word.failed;
}

static bool set_registers(Dwfl_Thread *thread, void *argument)
{
	const struct op_walk *walk = argument;

	int count = __builtin_popcount(walk->frame.known);

	/* On x86-64 the pc is the next register, and the PLT's rule refers to it. */
	dwfl_thread_state_register_pc(thread, walk->frame.pc);
	return dwfl_thread_state_registers(thread, 0, (unsigned)count, walk->frame.registers) &&
	       (count == OP_UNWIND_REGISTERS ||
		dwfl_thread_state_registers(thread, count, 1, &walk->frame.pc));
}

static int take_frame(Dwfl_Frame *frame, void *argument)
{
	struct stack *stack = argument;

	return stack->count < MOST_FRAMES &&
			       dwfl_frame_pc(frame, &stack->frames[stack->count], NULL)
		       ? (stack->count++, DWARF_CB_OK)
		       : DWARF_CB_ABORT;
}

/* In an epilogue libdw looks for a popped register below the stack pointer, which no copy has. */
static bool is_in_epilogue(const struct op_walk *walk)
{
	const struct op_rule *rule = rule_at(walk->frame.pc);
	struct op_walk caller = *walk;

	op_walk_step(&caller, rule);

	uint64_t frame_address = caller.frame.registers[walk->architecture->stack_pointer];

	for (size_t saved = OP_SAVED_FRAME_POINTER; saved < OP_SAVED_COUNT; saved++)
		if (rule->places[saved] == OP_PLACE_FROM_FRAME_ADDRESS &&
		    frame_address + (uint64_t)rule->numbers[saved] < walk->stack_start)
			return true;
	return false;
}

static void compare_stack(Dwfl *dwfl, const struct op_walk *walk)
{
	static struct stack ours;
	static struct stack theirs;

	ours.count = theirs.count = 0;
	if (!unwind_by_tables(*walk, &ours))
		return;
	dwfl_getthread_frames(dwfl, dwfl_pid(dwfl), take_frame, &theirs);
	if (theirs.count < ours.count && is_in_epilogue(walk))
		ours.count = theirs.count;
	compared += ours.count;
	if (ours.count == theirs.count &&
	    !memcmp(ours.frames, theirs.frames, ours.count * sizeof(*ours.frames)))
		return;
	different++;
	printf("at %#" PRIx64 ": %zu frames, and libdw has %zu\n", walk->frame.pc, ours.count,
	       theirs.count);
}

static void compare_stacks(pid_t pid, long count)
{
	static const Dwfl_Callbacks files = { dwfl_linux_proc_find_elf,
					      .find_debuginfo = dwfl_build_id_find_debuginfo };
	static const Dwfl_Thread_Callbacks threads = { next_thread, get_thread, read_memory,
						       .set_initial_registers = set_registers };
	static struct op_walk walk;
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = 500000,
		.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = op_walk_register_mask(op_native_architecture()),
		.sample_stack_user = 60 << 10,
		.exclude_kernel = 1,
		.wakeup_events = 1,
	};
	struct op_layout layout = op_layout_of(&attr);
	Dwfl *dwfl = dwfl_begin(&files);
	struct op_ring ring;

	compile_mappings(pid);
	check(dwfl && !dwfl_linux_proc_report(dwfl, pid) && !dwfl_report_end(dwfl, NULL, NULL) &&
		      dwfl_attach_state(dwfl, NULL, pid, &threads, &walk),
	      "set up libdw");

	int fd = (int)syscall(SYS_perf_event_open, &attr, pid, -1, -1, 0);

	check(fd >= 0 && !op_ring_map(&ring, fd, RING_SIZE), "sample");
	while (count > 0) {
		OP_AUTO(op_freep) struct op_chunk *chunk = NULL;
		struct pollfd ready = { fd, .events = POLLIN };
		const struct perf_event_header *header;

		check(poll(&ready, 1, PATIENCE_MS) == 1 && !(ready.revents & POLLHUP) &&
			      !op_ring_take_trimmed(&ring, &layout, &chunk),
		      "get samples");
		for (size_t at = 0; chunk && at < chunk->size; at += header->size) {
			struct op_sample sample;

			header = (const void *)((const char *)chunk->data + at);
			if (header->type != PERF_RECORD_SAMPLE)
				continue;
			check(op_sample_decode(&layout, header, &sample) &&
				      op_walk_start(&walk, op_native_architecture(), &sample),
			      "decode a sample");
			compare_stack(dwfl, &walk);
			count--;
		}
	}
	dwfl_end(dwfl);
}

static bool has_same_place(Dwarf_Frame *frame, int number, const struct op_rule *rule,
			   enum op_saved saved)
{
	Dwarf_Op room[3];
	Dwarf_Op *operations;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &operations, &count))
		return false;
	if (count && operations[0].atom == DW_OP_call_frame_cfa && count <= 2 &&
	    operations[count - 1].atom != DW_OP_breg6)
		return rule->places[saved] == OP_PLACE_FROM_FRAME_ADDRESS &&
		       (uint64_t)rule->numbers[saved] == (count == 2 ? operations[1].number : 0);
	/* For a register that is not mentioned, libdw's defaults differ from compilers' habits. */
	if (!count)
		return rule->places[saved] == OP_PLACE_LOST ||
		       (rule->places[saved] == OP_PLACE_IN_REGISTER &&
			rule->numbers[saved] == number);
	return rule->places[saved] != OP_PLACE_FROM_FRAME_ADDRESS;
}

static bool is_same_rule(Dwarf_Frame *frame, const struct op_architecture *architecture,
			 const struct op_rule *rule)
{
	Dwarf_Op *address;
	size_t count;
	bool is_signal;
	int return_register = dwarf_frame_info(frame, NULL, NULL, &is_signal);

	if (is_signal || rule->kind == OP_RULE_SIGNAL)
		return is_signal && rule->kind == OP_RULE_SIGNAL;
	if (rule->kind == OP_RULE_OUTERMOST)
		return has_same_place(frame, return_register, rule, OP_SAVED_RETURN_ADDRESS);
	if (dwarf_frame_cfa(frame, &address, &count))
		return false;
	if (count != 1)
		return rule->kind != OP_RULE_OFFSET && rule->kind != OP_RULE_FRAME_POINTER;
	for (enum op_saved saved = 0; saved < OP_SAVED_COUNT; saved++)
		if (!has_same_place(frame, saved ? architecture->saved[saved] : return_register,
				    rule, saved))
			return false;
	return rule->kind == OP_RULE_OFFSET && address->number == rule->base &&
	       address->number2 == (uint64_t)rule->offset;
}

static uint64_t address_of(const struct op_object *object, uint64_t offset)
{
	OP_FOR_EACH (segment, &object->segments)
		if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz)
			return offset - segment->p_offset + segment->p_vaddr;
	return 0;
}

static void compare_rules(const char *path)
{
	OP_AUTO(op_object_close) struct op_object object = { 0 };
	OP_AUTO(op_unwind_table_free) struct op_unwind_table table = { 0 };
	Elf *elf =
		(elf_version(EV_CURRENT), elf_begin(open(path, O_RDONLY), ELF_C_READ_MMAP, NULL));
	Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	Dwarf_CFI *sections[] = { dwarf_getcfi_elf(elf), dwarf_getcfi(dwarf) };

	check(!op_object_open(&object, map_file(path)), "open the file");

	const struct op_architecture *architecture =
		object.machine == op_arm64.elf_machine ? &op_arm64 : &op_x86_64;

	check(!op_unwind_compile(object.bytes, architecture, &table), "compile its table");
	for (size_t i = 1; i + 1 < 2 * table.rows.count; i++) {
		uint64_t offset = table.rows.items[i / 2].start - (i % 2 == 0);
		OP_AUTO(op_freep) Dwarf_Frame *frame = NULL;

		if (dwarf_cfi_addrframe(sections[0], address_of(&object, offset), &frame) &&
		    dwarf_cfi_addrframe(sections[1], address_of(&object, offset), &frame))
			continue;
		compared++;
		if (is_same_rule(frame, architecture, op_unwind_rule(&table, offset)))
			continue;
		different++;
		printf("at %#" PRIx64 "\n", address_of(&object, offset));
	}
	dwarf_cfi_end(sections[0]);
	dwarf_end(dwarf);
	elf_end(elf);
}

int main(int argc, char **argv)
{
	if (argc == 4 && !strcmp(argv[1], "stacks"))
		compare_stacks((pid_t)strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
	else if (argc == 3 && !strcmp(argv[1], "rules"))
		compare_rules(argv[2]);
	else
		check(false, "tell what to do");
	printf("compared %zu, different %zu\n", compared, different);
	return EXIT_SUCCESS;
}
