/* stuck_fs FILE DIRECTORY: serves FILE under every name in DIRECTORY, and never answers root. */
#define FUSE_USE_VERSION 31

#include <fcntl.h>
#include <fuse3/fuse.h>
#include <string.h>
#include <unistd.h>

#define UNUSED __attribute__((unused))

static int content;

static void hang_for_root(void)
{
	while (!fuse_get_context()->uid)
		pause();
}

static int get_attributes(const char *path, struct stat *status, UNUSED struct fuse_file_info *file)
{
	hang_for_root();
	fstat(content, status);
	if (!strcmp(path, "/"))
		status->st_mode = S_IFDIR | 0755;
	return 0;
}

static int open_file(UNUSED const char *path, UNUSED struct fuse_file_info *file)
{
	hang_for_root();
	return 0;
}

static int read_file(UNUSED const char *path, char *bytes, size_t size, off_t offset,
		     UNUSED struct fuse_file_info *file)
{
	return (int)pread(content, bytes, size, offset);
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = { .getattr = get_attributes,
							   .open = open_file,
							   .read = read_file };
	char options[] = "-oallow_other,entry_timeout=0,attr_timeout=0,max_threads=1000";
	char foreground[] = "-f";

	if (argc != 3)
		return 1;
	content = open(argv[1], O_RDONLY);
	return fuse_main(4, ((char *[]){ argv[0], foreground, options, argv[2], NULL }),
			 &operations, NULL);
}
