/* OProfile's XML, schema 3.1. */
#pragma once

#include "utils/format/format.h"

/** What the document repeats of the command line. Set the first two and zero the rest, pass every
 *  option to xml_command_note(), and point format_options.command at it. */
struct xml_command {
	/* Both end with NULL: the arguments after the program's name, and the specification. */
	const char *const *arguments;
	const char *const *words;

	struct op_buffer image_paths;
	struct op_buffer merged;
	struct op_buffer excluded;
	struct op_buffer included;
	bool is_reversed;
};

void xml_command_free(struct xml_command *command);

/** Take note of -p, -m, -e, -i and -r, by their letters. Other options are ignored. */
void xml_command_note(struct xml_command *command, int option, const char *argument);

/** Any view but groups. The summary is the same document as the symbols, so its profile must not
 *  ignore PROFILE_CODE. The order is the schema's, whatever --sort says. */
format_fn format_xml;
