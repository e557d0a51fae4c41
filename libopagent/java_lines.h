/* The source lines of a compiled Java method, from what the virtual machine says of it. */
#pragma once

#include <jvmti.h>

#include "libop/base/array.h"
#include "libopagent/opagent.h"

/** The arguments of a CompiledMethodLoad event. */
struct java_code {
	jmethodID method;
	const void *start;
	const jvmtiAddrLocationMap *map;
	jint map_length;
	const void *records;
};

/** The owner fills in the first field and zeroes the rest. */
struct java_lines {
	jvmtiEnv *jvmti;
	/* The method and those that were inlined into it. They own the files' names. */
	OP_ARRAY(struct java_source) sources;
	OP_ARRAY(struct debug_line_info) found;
	struct debug_line_info last;
};

/** Fill lines->found. Returns false if memory is short. */
bool java_lines_find(struct java_lines *lines, const struct java_code *code);

void java_lines_free(struct java_lines *lines);

/** Release what JVMTI has allocated. Accepts NULL. */
static inline void java_free(jvmtiEnv *jvmti, void *memory)
{
	if (memory)
		(*jvmti)->Deallocate(jvmti, memory);
}
