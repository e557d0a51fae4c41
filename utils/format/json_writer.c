#include "utils/format/json_writer.h"

#include "libop/base/cleanup.h"
#include "libop/base/text.h"

json_object *json_put(struct json_writer *writer, json_object *parent, const char *key,
		      json_object *value)
{
	if (parent && value &&
	    !(key ? json_object_object_add(parent, key, value)
		  : json_object_array_add(parent, value)))
		return value;
	json_object_put(value);
	writer->failed = true;
	return NULL;
}

void json_put_text(struct json_writer *writer, json_object *parent, const char *key,
		   const char *text)
{
	OP_AUTO(op_buffer_free) struct op_buffer valid = { 0 };

	op_text_add(&valid, text, OP_TEXT_UNICODE);
	writer->failed |= valid.failed;
	json_put(writer, parent, key, json_object_new_string(op_buffer_text(&valid)));
}

void json_put_count(struct json_writer *writer, json_object *parent, const char *key,
		    uint64_t count)
{
	json_put(writer, parent, key, json_object_new_uint64(count));
}

void json_put_ratio(struct json_writer *writer, json_object *parent, const char *key, double ratio)
{
	char text[32];

	snprintf(text, sizeof(text), "%.6g", ratio);
	json_put(writer, parent, key, json_object_new_double_s(ratio, text));
}

void json_put_stats(struct json_writer *writer, json_object *parent, const struct odb_stats *stats)
{
	json_object *group = parent;

	for (enum odb_stat stat = 0; stat < ODB_STAT_COUNT; stat++) {
		const char *name = odb_stat_name(stat);
		char number[16];

		if (stat == ODB_FIRST_LOSS || stat == ODB_FIRST_NOTE)
			group = json_put(writer, parent, stat == ODB_FIRST_LOSS ? "lost" : "notes",
					 json_object_new_object());
		/* A newer recorder's losses still belong in the sum. */
		snprintf(number, sizeof(number), "counter_%u", stat);
		if ((name && stat != ODB_LOST_BY_OPROFILE) || stats->of[stat])
			json_put_count(writer, group, name ? name : number, stats->of[stat]);
	}
}

static int print(struct json_writer *writer, json_object *root, int style, FILE *out)
{
	OP_AUTO(op_buffer_free) struct op_buffer safe = { 0 };
	const char *text =
		json_object_to_json_string_ext(root, style | JSON_C_TO_STRING_NOSLASHESCAPE);

	if (text)
		op_text_add(&safe, text, OP_TEXT_JSON);
	writer->failed |= !text || safe.failed;
	json_object_put(root);
	if (writer->failed)
		return -ENOMEM;
	fprintf(out, "%s\n", op_buffer_text(&safe));
	return 0;
}

int json_print(struct json_writer *writer, json_object *root, FILE *out)
{
	return print(writer, root, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED, out);
}

int json_print_line(struct json_writer *writer, json_object *root, FILE *out)
{
	return print(writer, root, JSON_C_TO_STRING_PLAIN, out);
}
