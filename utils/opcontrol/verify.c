#include "utils/opcontrol/verify.h"

#include <inttypes.h>

#include "libdb/odb_verify.h"
#include "libop/base/text.h"
#include "libop/elf/identity.h"
#include "utils/format/json_writer.h"
#include "utils/profile/when.h"

static const char *const severities[ODB_SEVERITIES] = { "note", "unchecked", "damaged" };

static void print_flaw(void *context, const struct odb_flaw *flaw)
{
	(void)context;
	op_text_say(stdout, severities[flaw->severity], "%s: %s", flaw->path, flaw->what);
	if (flaw->wall_end)
		op_text_say(stdout, "  time", "%s to %s", when_for_people(flaw->wall_start).text,
			    when_for_people(flaw->wall_end).text);
	if (flaw->cost)
		op_text_say(stdout, "  cost", "%s", flaw->cost);
	if (flaw->remedy)
		op_text_say(stdout, "  fix", "%s", flaw->remedy);
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void print_summary(const char *session_dir, const struct odb_verdict *verdict)
{
	const uint64_t *flaws = verdict->flaws;

	op_text_say(stdout, "Checked",
		    "%s: %" PRIu64 " session%s, %" PRIu64 " file%s, %" PRIu64 " sample%s",
		    session_dir, verdict->sessions, plural(verdict->sessions), verdict->files,
		    plural(verdict->files), verdict->samples, plural(verdict->samples));
	if (flaws[ODB_DAMAGE] || flaws[ODB_UNCHECKED])
		printf("Result: %" PRIu64 " damaged, %" PRIu64 " unchecked", flaws[ODB_DAMAGE],
		       flaws[ODB_UNCHECKED]);
	else
		printf("Result: sound");
	printf(", %" PRIu64 " note%s\n", flaws[ODB_NOTE], plural(flaws[ODB_NOTE]));
}

struct json_flaws {
	struct json_writer writer;
	json_object *list;
};

static void put_flaw(void *context, const struct odb_flaw *flaw)
{
	struct json_flaws *flaws = context;
	struct json_writer *writer = &flaws->writer;
	json_object *object = json_put(writer, flaws->list, NULL, json_object_new_object());

	json_put_text(writer, object, "level", severities[flaw->severity]);
	json_put_text(writer, object, "file", flaw->path);
	json_put_text(writer, object, "finding", flaw->what);
	if (flaw->wall_end) {
		json_put_text(writer, object, "since", when_for_programs(flaw->wall_start).text);
		json_put_text(writer, object, "until", when_for_programs(flaw->wall_end).text);
	}
	if (flaw->cost)
		json_put_text(writer, object, "cost", flaw->cost);
	if (flaw->remedy)
		json_put_text(writer, object, "fix", flaw->remedy);
}

static int print_json(struct json_flaws *flaws, const char *session_dir,
		      const struct odb_verdict *verdict)
{
	struct json_writer *writer = &flaws->writer;
	json_object *root = json_object_new_object();

	json_put_count(writer, root, "version", 1);
	json_put_text(writer, root, "session_dir", session_dir);
	json_put_count(writer, root, "sessions", verdict->sessions);
	json_put_count(writer, root, "files", verdict->files);
	json_put_count(writer, root, "samples", verdict->samples);
	json_put_count(writer, root, "damaged", verdict->flaws[ODB_DAMAGE]);
	json_put_count(writer, root, "unchecked", verdict->flaws[ODB_UNCHECKED]);
	json_put_count(writer, root, "notes", verdict->flaws[ODB_NOTE]);
	json_put(writer, root, "findings", json_object_get(flaws->list));
	return json_print(writer, root, stdout);
}

int verify_print(const char *session_dir, bool as_json, struct op_error *error)
{
	struct json_flaws flaws = { .list = json_object_new_array() };
	struct odb_verifier verifier = { as_json ? put_flaw : print_flaw, &flaws,
					 op_file_identity };
	struct odb_verdict verdict = { 0 };
	int err = odb_verify(session_dir, &verifier, &verdict, error);

	if (!err && !as_json)
		print_summary(session_dir, &verdict);
	if (!err && as_json && print_json(&flaws, session_dir, &verdict))
		err = op_fail_memory(error);
	json_object_put(flaws.list);
	return err ? err : verdict.flaws[ODB_DAMAGE] || verdict.flaws[ODB_UNCHECKED];
}
