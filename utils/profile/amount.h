/* Some samples, and what they weigh. */
#pragma once

#include "libdb/odb_model.h"

struct amount {
	uint64_t samples;
	uint64_t weight;
};

static inline struct amount amount_of(const struct odb_count *count)
{
	return (struct amount){ count->samples, count->weight };
}

static inline void amount_add(struct amount *sum, struct amount more)
{
	sum->samples += more.samples;
	sum->weight += more.weight;
}

static inline double amount_percent(struct amount part, uint64_t whole_weight)
{
	return whole_weight ? 100.0 * (double)part.weight / (double)whole_weight : 0;
}
