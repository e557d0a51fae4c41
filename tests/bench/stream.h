/* A made-up, seeded stream of ring contents: 64 busy CPUs sampled at 10 kHz, running 5,000
 * processes of 200 programs, of which 100 a second exit and are replaced. A process's popularity
 * and that of the addresses within an image follow Zipf's law. */
#pragma once

#include "libop/base/clock.h"
#include "libop/perf/order.h"

#define STREAM_PERIOD (OP_SECOND / 10000)
#define STREAM_BATCH (250 * OP_MILLISECOND)

enum { STREAM_CPUS = 64, STREAM_RINGS = 2 * STREAM_CPUS };

struct stream;

/** Samples fall on @sites addresses per image; a process keeps its CPU for @mean_turn of them. */
struct stream *stream_create(uint32_t sites, uint32_t mean_turn);

/** What ring number @ring holds. */
struct op_stream stream_ring(uint32_t ring);

/** The list of chunks for the next STREAM_BATCH, which ends at *until. */
struct op_chunk *stream_next(struct stream *stream, uint64_t *until);
