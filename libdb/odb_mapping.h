/* A file mapped for writing, which its owner survives. A write raises SIGBUS if the file has been
 * cut short, or if a file system that copies on write has no room, however much was reserved. The
 * whole mapping then turns into private memory of zeros, and the file stays as it was at that
 * moment. */
#pragma once

#include <signal.h>
#include <stddef.h>
#include <sys/queue.h>

/** Must not move while it is mapped. */
struct odb_mapping {
	void *start;
	size_t size;
	/* Writes no longer reach the file. */
	volatile sig_atomic_t is_cut_off;
	LIST_ENTRY(odb_mapping) link;
};

/** The first call takes over SIGBUS for the process; any other cause of it is still fatal. The
 *  thread that writes must not block that signal. */
int odb_mapping_open(struct odb_mapping *mapping, int fd, size_t size);

/** Accepts a mapping that is all zeros. */
void odb_mapping_close(struct odb_mapping *mapping);
