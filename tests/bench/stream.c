#include "tests/bench/stream.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libop/base/buffer.h"
#include "libop/base/hash.h"

enum {
	PROCESSES = 5000,
	PROGRAMS = 200,
	LIBRARIES = 100,
	MAPPINGS = 16,
	IMAGE_SIZE = 2 << 20,
	EXECS_PER_BATCH = 25,
	ZIPF_STEPS = 1 << 16,
};

#define KERNEL_TEXT UINT64_C(0xffffffff81000000)

struct stream {
	uint32_t mean_turn;
	uint64_t draws;
	uint64_t now;
	uint32_t last_pid;
	uint32_t pids[PROCESSES];
	struct {
		uint32_t process;
		uint32_t samples_left;
	} cpus[STREAM_CPUS];
	struct op_buffer rings[STREAM_RINGS];
	uint16_t zipf_process[ZIPF_STEPS];
	uint16_t zipf_site[ZIPF_STEPS];
};

static uint64_t draw(struct stream *stream)
{
	return op_hash_mix(op_hash_mix(1, ++stream->draws), 2);
}

struct op_stream stream_ring(uint32_t ring)
{
	bool is_side = ring < STREAM_CPUS;
	uint64_t type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | (is_side ? 0 : PERF_SAMPLE_IP);

	return (struct op_stream){ { .sample_type = type, .sample_id_all = true },
				   is_side ? OP_NO_COUNTER : 0,
				   ring % STREAM_CPUS,
				   STREAM_PERIOD };
}

static uint64_t both(uint32_t id)
{
	return (uint64_t)id << 32 | id;
}

static uint64_t address_of(uint32_t pid, uint32_t mapping)
{
	return UINT64_C(0x7f0000000000) + ((uint64_t)(pid % 4096) << 26) + mapping * 2 * IMAGE_SIZE;
}

static void add_side(struct op_buffer *ring, struct perf_event_header header, const void *body,
		     uint32_t pid, uint64_t time)
{
	size_t body_size = header.size;
	uint64_t trailer[] = { both(pid), time };

	header.size += sizeof(header) + sizeof(trailer);
	op_buffer_add(ring, &header, sizeof(header));
	op_buffer_add(ring, body, body_size);
	op_buffer_add(ring, trailer, sizeof(trailer));
}

static void add_task(struct op_buffer *ring, uint32_t type, uint32_t pid, uint64_t time)
{
	uint64_t body[] = { UINT64_C(1) << 32 | pid, UINT64_C(1) << 32 | pid, time };

	add_side(ring, (struct perf_event_header){ type, 0, sizeof(body) }, body, pid, time);
}

/* A fork, an exec and its mappings, @step apart. */
static void start_process(struct stream *stream, uint32_t process, uint32_t cpu, uint64_t time,
			  uint64_t step)
{
	struct op_buffer *ring = &stream->rings[cpu];
	uint32_t pid = stream->pids[process] = ++stream->last_pid;
	uint32_t program = process % PROGRAMS;
	struct {
		uint64_t task;
		char name[16];
	} comm = { both(pid), "" };

	add_task(ring, PERF_RECORD_FORK, pid, time);
	snprintf(comm.name, sizeof(comm.name), "program%u", program);
	add_side(ring,
		 (struct perf_event_header){ PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC,
					     sizeof(comm) },
		 &comm, pid, time += step);
	for (uint32_t i = 0; i < MAPPINGS; i++) {
		/* Every process has library 0, as every process has libc. */
		uint32_t file = i == 0	 ? LIBRARIES + program
				: i == 1 ? 0
					 : (program + 7 * i) % LIBRARIES;
		struct {
			uint64_t task, start, size, offset, device, inode, generation, protection;
			char path[32];
		} mmap = { both(pid), address_of(pid, i), IMAGE_SIZE, 0, 1, 1 + file, 0, 5, "" };

		snprintf(mmap.path, sizeof(mmap.path), "/usr/lib/replayed/image%u", file);
		add_side(ring, (struct perf_event_header){ PERF_RECORD_MMAP2, 0, sizeof(mmap) },
			 &mmap, pid, time += step);
	}
}

struct stream *stream_create(uint32_t sites, uint32_t mean_turn)
{
	struct stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		errx(EXIT_FAILURE, "out of memory");
	stream->mean_turn = mean_turn;
	stream->now = OP_SECOND;
	stream->last_pid = 1;
	for (size_t i = 0; i < ZIPF_STEPS; i++) {
		double share = (double)i / ZIPF_STEPS;

		stream->zipf_process[i] = (uint16_t)(pow(PROCESSES + 1, share) - 1);
		stream->zipf_site[i] = (uint16_t)(pow(sites + 1, share) - 1);
	}
	for (uint32_t process = 0; process < PROCESSES; process++)
		start_process(stream, process, process % STREAM_CPUS, 1 + process * 32, 1);
	return stream;
}

/* 82% in the program, 8% in libc, 2% in the other libraries and 8% in the kernel. */
static void add_sample(struct stream *stream, uint32_t cpu, uint64_t time)
{
	uint64_t random = draw(stream);
	uint32_t percent = (uint32_t)(random >> 16) % 100;
	uint32_t mapping = percent < 82	  ? 0
			   : percent < 90 ? 1
					  : 2 + (random >> 48) % (MAPPINGS - 2);
	uint64_t offset = op_hash_mix(3, stream->zipf_site[random % ZIPF_STEPS]) % IMAGE_SIZE;
	bool in_kernel = percent >= 92;

	if (!stream->cpus[cpu].samples_left--) {
		stream->cpus[cpu].process = stream->zipf_process[draw(stream) % ZIPF_STEPS];
		stream->cpus[cpu].samples_left = draw(stream) % (2 * stream->mean_turn - 1);
	}

	uint32_t pid = stream->pids[stream->cpus[cpu].process];
	struct {
		struct perf_event_header header;
		uint64_t ip, task, time;
	} sample = {
		{ PERF_RECORD_SAMPLE, in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
		  sizeof(sample) },
		offset + (in_kernel ? KERNEL_TEXT : address_of(pid, mapping)),
		both(pid),
		time,
	};

	op_buffer_add(&stream->rings[STREAM_CPUS + cpu], &sample, sizeof(sample));
}

static struct op_chunk *take_chunks(struct stream *stream)
{
	struct op_chunk *list = NULL;

	for (uint32_t i = 0; i < STREAM_RINGS; i++) {
		struct op_buffer *ring = &stream->rings[i];

		if (!ring->size)
			continue;

		struct op_chunk *chunk = op_chunk_create(ring->size);

		if (!chunk || ring->failed)
			errx(EXIT_FAILURE, "out of memory");
		memcpy(chunk->data, ring->data, ring->size);
		chunk->stream = i;
		chunk->next = list;
		list = chunk;
		ring->size = 0;
	}
	return list;
}

struct op_chunk *stream_next(struct stream *stream, uint64_t *until)
{
	for (size_t exec = 0; exec < EXECS_PER_BATCH; exec++) {
		uint64_t end = stream->now + STREAM_BATCH / EXECS_PER_BATCH;
		uint32_t process = (uint32_t)(draw(stream) % PROCESSES);
		uint32_t exec_cpu = (uint32_t)(draw(stream) % STREAM_CPUS);

		for (uint32_t cpu = 0; cpu < STREAM_CPUS; cpu++)
			for (uint64_t time = stream->now; time < end; time += STREAM_PERIOD)
				add_sample(stream, cpu, time + cpu * (STREAM_PERIOD / STREAM_CPUS));
		add_task(&stream->rings[exec_cpu], PERF_RECORD_EXIT, stream->pids[process],
			 end - OP_MILLISECOND);
		start_process(stream, process, exec_cpu, end - OP_MILLISECOND + 1,
			      OP_MILLISECOND / 2 / MAPPINGS);
		stream->now = end;
	}
	*until = stream->now;
	return take_chunks(stream);
}
