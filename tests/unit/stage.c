#include "tests/unit/stage.h"

#include <ctype.h>

#include "libdb/odb_symbols.h"

void stage_free(struct stage *stage)
{
	namer_destroy(stage->namer);
	profile_free(&stage->profile);
	op_buffer_free(&stage->warnings);
	free(stage->text);
}

static const struct odb_image module = { "m", { 1 }, .start = 0x1000, .kind = ODB_IMAGE_MODULE };

void stage_add_slice(struct stage *stage, const char *script, uint32_t depth, uint32_t cpu)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	struct odb_context who = { .tid = ODB_NONE, .cpu = cpu, .separate = OP_SEPARATE_CPU };
	struct odb_count count = { 0 };
	uint32_t cut;

	require(op_array_push(&samples.counters,
			      (struct odb_counter){ .event = { "ticks", 10, .depth = depth } }));
	require_ok(odb_samples_image(&samples, module, &who.application));
	require_ok(odb_samples_image(
		&samples, (struct odb_image){ ODB_CUT_NAME, .kind = ODB_IMAGE_CUT }, &cut));
	require_ok(odb_samples_context(&samples, &who, &count.context));
	for (char *end; *script; script = end + (*end == ' ')) {
		int kind = *script == '=' ? ODB_LEAVES : ODB_STACKS;

		count.node = ODB_NONE;
		for (script += kind == ODB_LEAVES; *script != ':'; script++) {
			struct odb_frame frame = { (uint8_t)*script, who.application };

			if (*script == '*')
				frame = odb_anywhere_in(who.application);
			else if (!isalpha(*script))
				frame = (struct odb_frame){ *script == '!' ? 30 : *script - '0',
							    cut };
			require_ok(odb_samples_node(&samples, count.node, frame, &count.node));
		}
		count.samples = strtoul(script + 1, &end, 10);
		count.weight = 10 * count.samples;
		require(op_array_push(&samples.counters.items[0].counts[kind], count));
	}
	stage->profile.query = (struct profile_query){ &stage->spec, .with_callers = true };
	require_ok(profile_add(&stage->profile, &samples));
}

void set_stage(struct stage *stage, const char *script)
{
	OP_AUTO(op_symtab_free) struct op_symtab table = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	int fd = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct op_error error;

	stage_add_slice(stage, script, 64, 0);
	require_ok(profile_finish(&stage->profile, &error));
	require(op_array_push(&stage->profile.image_dirs, fd));
	for (int name = 'a'; name <= 'z'; name++)
		require_ok(op_symtab_add(&table, (struct op_symbol){ name, 1 },
					 &(char){ (char)name }, 1));
	op_symtab_finish(&table);
	require_ok(odb_symbols_add(&file, &table));
	require_ok(odb_symbols_save(fd, module.id, &file));
	require_ok(namer_create(&stage->profile, NAMES_FULL, no_warnings(), &stage->namer));
}

const char *show(struct stage *stage, format_fn *format, struct format_options options)
{
	size_t size;

	free(stage->text);

	FILE *out = open_memstream(&stage->text, &size);

	require_ok(format(out, &stage->profile, stage->namer, &options));
	require_ok(fclose(out));
	return stage->text;
}
