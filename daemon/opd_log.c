#include "daemon/opd_log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

/* A burst of a hundred lines, then one every ten seconds. */
#define LINE_COST (10 * OP_SECOND)
#define BURST (100 * LINE_COST)

enum {
	LARGEST_LOG = 8 << 20,
	/* Of --max-disk: where a log ends, and the most that an old one may take. */
	ENDING_DIVISOR = 32,
	DELETING_DIVISOR = 8,
};

enum level { NOTE, WARNING, TRACE };

int opd_log_open(struct opd_log *log, int dir_fd)
{
	int fd = openat(dir_fd, ODB_LOG_FILE,
			O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, OP_FILE_MODE);

	if (fd < 0)
		return op_errno();

	FILE *file = fdopen(fd, "a");

	if (!file) {
		close(fd);
		return -ENOMEM;
	}
	opd_log_close(log);
	log->file = file;
	log->dir_fd = dir_fd;
	return 0;
}

void opd_log_close(struct opd_log *log)
{
	op_fclosep(&log->file);
	log->file = NULL;
}

static void delete_oversized(const struct opd_log *log)
{
	struct stat old;

	if (log->max_disk && !fstatat(log->dir_fd, ODB_OLD_LOG_FILE, &old, AT_SYMLINK_NOFOLLOW) &&
	    (uint64_t)old.st_size > log->max_disk / DELETING_DIVISOR)
		unlinkat(log->dir_fd, ODB_OLD_LOG_FILE, 0);
}

void opd_log_flush(struct opd_log *log)
{
	uint64_t largest =
		log->max_disk ? MIN(log->max_disk / ENDING_DIVISOR, LARGEST_LOG) : LARGEST_LOG;

	if (!log->file)
		return;
	fflush(log->file);
	if (ftell(log->file) < (long)largest ||
	    renameat(log->dir_fd, ODB_LOG_FILE, log->dir_fd, ODB_OLD_LOG_FILE) < 0)
		return;
	opd_log_open(log, log->dir_fd);
	delete_oversized(log);
}

void opd_log_limit(struct opd_log *log, uint64_t max_disk)
{
	log->max_disk = max_disk;
	opd_log_flush(log);
	if (log->file)
		delete_oversized(log);
}

static void write_line(struct opd_log *log, enum level level, const char *message)
{
	time_t now = time(NULL);
	struct tm local;
	char stamp[32];

	if (log->terminal && level != NOTE)
		op_text_say(log->terminal, log->program, "%s%s",
			    level == WARNING ? "warning: " : "", message);
	if (log->file && strftime(stamp, sizeof(stamp), "%FT%T%z", localtime_r(&now, &local)))
		op_text_say(log->file, stamp, "%s%s", level == WARNING ? "warning: " : "", message);
}

static bool within_rate(struct opd_log *log)
{
	uint64_t now = op_now();
	char message[64];

	if (log->busy_until > now + BURST - LINE_COST) {
		log->suppressed++;
		return false;
	}
	log->busy_until = MAX(log->busy_until, now) + LINE_COST;
	if (log->suppressed) {
		snprintf(message, sizeof(message), "%" PRIu64 " lines were left out",
			 log->suppressed);
		write_line(log, NOTE, message);
		log->suppressed = 0;
	}
	return true;
}

OP_PRINTF(3, 0)
static void log_line(struct opd_log *log, enum level level, const char *format, va_list arguments)
{
	char message[2000];

	vsnprintf(message, sizeof(message), format, arguments);
	if (level == TRACE || within_rate(log))
		write_line(log, level, message);
	if (level != TRACE)
		opd_log_flush(log);
}

void opd_log_note(struct opd_log *log, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_line(log, NOTE, format, arguments);
	va_end(arguments);
}

void opd_log_warn(struct opd_log *log, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_line(log, WARNING, format, arguments);
	va_end(arguments);
}

void opd_log_trace(struct opd_log *log, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_line(log, TRACE, format, arguments);
	va_end(arguments);
}

static void warn(void *log, const char *message)
{
	opd_log_warn(log, "%s", message);
}

struct op_warner opd_log_warner(struct opd_log *log)
{
	return (struct op_warner){ warn, log };
}
