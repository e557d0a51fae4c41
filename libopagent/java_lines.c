#include "libopagent/java_lines.h"

#include <jvmticmlr.h>
#include <stdio.h>
#include <string.h>

struct java_source {
	jmethodID method;
	/* As "java/lang/String.java". NULL if the class has no debug information. */
	char *file;
	jvmtiLineNumberEntry *table;
	jint count;
};

void java_lines_free(struct java_lines *lines)
{
	OP_FOR_EACH (source, &lines->sources) {
		free(source->file);
		java_free(lines->jvmti, source->table);
	}
	op_array_free(&lines->sources);
	op_array_free(&lines->found);
}

/* A class knows only the last part of its file's path. The rest is its package, by convention. */
static char *file_of(jvmtiEnv *jvmti, jmethodID method)
{
	char *signature = NULL;
	char *name = NULL;
	char *path = NULL;
	jclass class;

	if (!(*jvmti)->GetMethodDeclaringClass(jvmti, method, &class) &&
	    !(*jvmti)->GetSourceFileName(jvmti, class, &name) &&
	    !(*jvmti)->GetClassSignature(jvmti, class, &signature, NULL)) {
		const char *slash = strchr(name, '/') ? NULL : strrchr(signature, '/');

		if (asprintf(&path, "%.*s%s", slash ? (int)(slash - signature) : 0, signature + 1,
			     name) < 0)
			path = NULL;
	}
	java_free(jvmti, signature);
	java_free(jvmti, name);
	return path;
}

static const struct java_source *source_of(struct java_lines *lines, jmethodID method)
{
	struct java_source source = { .method = method };
	jvmtiEnv *jvmti = lines->jvmti;

	for (size_t i = lines->sources.count; i--;)
		if (lines->sources.items[i].method == method)
			return &lines->sources.items[i];
	if (!op_array_reserve(&lines->sources, 1))
		return NULL;
	if (!(*jvmti)->GetLineNumberTable(jvmti, method, &source.count, &source.table))
		source.file = file_of(jvmti, method);
	lines->sources.items[lines->sources.count] = source;
	return &lines->sources.items[lines->sources.count++];
}

/* The table is in no order. A method's entry has a negative location. */
static unsigned line_at(const struct java_source *source, jlocation location)
{
	const jvmtiLineNumberEntry *best = NULL;

	for (jint i = 0; source->file && i < source->count; i++) {
		const jvmtiLineNumberEntry *entry = &source->table[i];

		if ((entry->start_location <= location || !entry->start_location) &&
		    (!best || entry->start_location > best->start_location))
			best = entry;
	}
	return best ? (unsigned)best->line_number : 0;
}

/* The code from @address on is that of @location in @method. */
static bool add(struct java_lines *lines, uintptr_t address, jmethodID method, jlocation location)
{
	const struct java_source *source = source_of(lines, method);

	if (!source)
		return false;

	struct debug_line_info line = { address, line_at(source, location), source->file };

	if (line.lineno == lines->last.lineno && line.filename == lines->last.filename)
		return true;
	lines->last = line;
	return op_array_push(&lines->found, line);
}

/* HotSpot's record has the innermost method too. Each of its addresses is where the code that it
 * describes ends. The first byte stays the method's own, since reports take that for its place. */
static bool add_inlined(struct java_lines *lines, const struct java_code *code,
			const jvmtiCompiledMethodLoadInlineRecord *record)
{
	uintptr_t address = (uintptr_t)code->start + 1;

	for (const PCStackInfo *info = record->pcinfo; info < record->pcinfo + record->numpcs;
	     info++) {
		if (info->numstackframes < 1 || (uintptr_t)info->pc <= address)
			continue;
		if (!add(lines, address, info->methods[0], info->bcis[0]))
			return false;
		address = (uintptr_t)info->pc;
	}
	/* The rest is the return and the stubs, which belong to the method as a whole. */
	return add(lines, address, code->method, 0);
}

bool java_lines_find(struct java_lines *lines, const struct java_code *code)
{
	if (!add(lines, (uintptr_t)code->start, code->method, 0))
		return false;
	for (const jvmtiCompiledMethodLoadRecordHeader *record = code->records; record;
	     record = record->next)
		if (record->kind == JVMTI_CMLR_INLINE_INFO)
			return add_inlined(lines, code, (const void *)record);
	for (jint i = 0; code->map && i < code->map_length; i++)
		if (!add(lines, (uintptr_t)code->map[i].start_address, code->method,
			 code->map[i].location))
			return false;
	return true;
}
