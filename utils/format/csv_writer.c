#include "utils/format/csv_writer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"

void csv_free(struct csv *csv)
{
	op_buffer_free(&csv->scratch);
}

/* Returns whether the value is to follow. */
static bool start_field(struct csv *csv, const char *column)
{
	if (!csv->is_past_header && csv->has_no_header)
		return false;
	if (csv->is_in_record)
		fputc(',', csv->out);
	csv->is_in_record = true;
	if (!csv->is_past_header)
		fprintf(csv->out, "%s%s", csv->prefix ? csv->prefix : "", column);
	return csv->is_past_header;
}

static bool is_like_formula(const char *text)
{
	/* Also in their full-width forms. */
	static const char *const signs[] = { "=",      "+",	 "-",	   "@",
					     "\uff1d", "\uff0b", "\uff0d", "\uff20" };

	text += strspn(text, " ");
	for (size_t i = 0; i < OP_COUNT_OF(signs); i++)
		if (!strncmp(text, signs[i], strlen(signs[i])))
			return true;
	return false;
}

void csv_text(struct csv *csv, const char *column, const char *text)
{
	if (!start_field(csv, column) || !text)
		return;
	csv->scratch.size = 0;
	if (is_like_formula(text))
		op_buffer_add(&csv->scratch, "'", 1);
	op_text_add(&csv->scratch, text, OP_TEXT_TERMINAL);
	text = op_buffer_text(&csv->scratch);
	/* Spreadsheets may be set to split at semicolons and spaces too. */
	if (!strpbrk(text, "\",; ")) {
		fputs(text, csv->out);
		return;
	}
	fputc('"', csv->out);
	for (; *text; text++) {
		if (*text == '"')
			fputc('"', csv->out);
		fputc(*text, csv->out);
	}
	fputc('"', csv->out);
}

void csv_count_if(struct csv *csv, const char *column, bool is_known, uint64_t count)
{
	if (start_field(csv, column) && is_known)
		fprintf(csv->out, "%" PRIu64, count);
}

void csv_count(struct csv *csv, const char *column, uint64_t count)
{
	csv_count_if(csv, column, true, count);
}

void csv_ratio(struct csv *csv, const char *column, double ratio)
{
	if (start_field(csv, column) && isfinite(ratio))
		fprintf(csv->out, "%.6g", ratio);
}

void csv_end_record(struct csv *csv)
{
	if (csv->is_in_record)
		fputs("\r\n", csv->out);
	csv->is_in_record = false;
	csv->is_past_header = true;
}
