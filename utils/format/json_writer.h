/* Building JSON with json-c, whatever bytes the names hold. A writer remembers that memory ran
 * short, so its user checks once, when printing. */
#pragma once

#include <json-c/json_object.h>
#include <stdbool.h>
#include <stdio.h>

#include "libdb/odb_stats.h"

/** All zeros is ready for use. */
struct json_writer {
	bool failed;
};

/** Put @value under @key in the object @parent, or with a NULL key at the end of the array
 *  @parent. Returns the value, which the parent now owns, or NULL. */
json_object *json_put(struct json_writer *writer, json_object *parent, const char *key,
		      json_object *value);

void json_put_text(struct json_writer *writer, json_object *parent, const char *key,
		   const char *text);
void json_put_count(struct json_writer *writer, json_object *parent, const char *key,
		    uint64_t count);

/** With six significant digits. */
void json_put_ratio(struct json_writer *writer, json_object *parent, const char *key, double ratio);

/** Put "received", "stored", "filtered", and the objects "lost" and "notes". */
void json_put_stats(struct json_writer *writer, json_object *parent, const struct odb_stats *stats);

/** Print @root and release it. Returns 0 or -ENOMEM. */
int json_print(struct json_writer *writer, json_object *root, FILE *out);

/** The same on one line. */
int json_print_line(struct json_writer *writer, json_object *root, FILE *out);
