/* For the system tests: does at once to an idle store what upkeep would in time.
 *
 * age DIR shed               replaces each copy by its symbols
 * age DIR widen [OFFSET...]  turns the frames at these offsets, or all, into their functions
 * age DIR fold OFFSET...     turns them into their images */
#include <fcntl.h>
#include <string.h>

#include "daemon/opd_functions.h"
#include "daemon/opd_parser.h"
#include "daemon/opd_vault.h"
#include "libdb/odb_file.h"
#include "libdb/odb_slice.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

OP_DEFINE_CLEANUP(struct odb_store, odb_store_close)
OP_DEFINE_CLEANUP(struct opd_functions, opd_functions_destroy)
OP_DEFINE_CLEANUP(struct opd_vault, opd_vault_destroy)

struct ager {
	struct opd_functions *functions;
	struct opd_vault *vault;
	const char *action;
	char **offsets;
};

static int shed(const struct ager *ager, const struct odb_samples *samples)
{
	OP_FOR_EACH (image, &samples->images) {
		int err = opd_functions_save(ager->functions, image->id);

		if (!err)
			err = opd_vault_shed(ager->vault, image->id);
		if (err && err != -ENOENT)
			return err;
	}
	return 0;
}

static void coarsen(const struct ager *ager, struct odb_samples *samples)
{
	OP_FOR_EACH (frame, &samples->frames) {
		const struct odb_image *image = &samples->images.items[frame->image];
		bool is_chosen = !*ager->offsets;

		for (char **offset = ager->offsets; *offset; offset++)
			is_chosen |= strtoull(*offset, NULL, 0) == frame->offset;
		if (is_chosen && !strcmp(ager->action, "fold")) {
			*frame = odb_anywhere_in(frame->image);
		} else if (is_chosen) {
			opd_functions_widen(ager->functions, image, frame);
			opd_functions_settle(ager->functions, image, frame);
		}
	}
}

static int age_slice(const struct ager *ager, int dir_fd, const char *name, struct op_error *error)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer before = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer after = { 0 };
	int err = odb_file_load(dir_fd, name, &before, error);

	if (!err)
		err = odb_slice_decode(op_cursor_over(before.data, before.size), &samples, error);
	if (err || !strcmp(ager->action, "shed"))
		return err ? err : shed(ager, &samples);
	coarsen(ager, &samples);
	err = odb_slice_encode(&samples, &after);
	return err ? err : op_publish(dir_fd, name, after.data, after.size);
}

static int age(char **argv, struct op_error *error)
{
	OP_AUTO(odb_store_closep) struct odb_store *store = NULL;
	OP_AUTO(opd_functions_destroyp) struct opd_functions *functions = NULL;
	OP_AUTO(opd_vault_destroyp) struct opd_vault *vault = NULL;
	int err = odb_store_open(argv[1], (struct op_warner){ 0 }, &store, error);

	if (err || (err = opd_functions_create(store->images_fd, &functions)) ||
	    (err = opd_vault_create(store, &vault)))
		return err;

	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(store->samples_fd, ODB_CURRENT);
	struct ager ager = { functions, vault, argv[2], argv + 3 };

	for (const struct dirent *entry; dir && !err && (entry = readdir(dir));)
		if (entry->d_name[0] != '.')
			err = age_slice(&ager, dirfd(dir), entry->d_name, error);
	return dir ? err : op_errno();
}

int main(int argc, char **argv)
{
	struct op_error error = { "" };

	opd_parser_serve_if_asked(argv);

	int err = argc < 3 ? -EINVAL : age(argv, &error);

	if (err)
		fprintf(stderr, "age: %s %s\n", strerror(-err), error.message);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
