/* A recording's Intel PT or BTS trace, decoded in step with its other records. perf writes a trace
 * long after the records of its time, so all is read first. */
#pragma once

#include "libdb/odb_model.h"
#include "libop/perf/data/reader.h"
#include "libop/trace/branch.h"
#include "utils/opimport/originals.h"

struct traces;

/** Read all of @data, which was opened for its payloads. Fails if it has no trace that we decode.
 */
int traces_load(struct op_data *data, struct originals *originals, struct traces **ret,
		struct op_error *error);

/** Accepts NULL. */
void traces_destroy(struct traces *traces);

/** That of the calls, and that of samples of their stacks. */
struct odb_event traces_event(const struct traces *traces);
struct odb_event traces_sampled_event(const struct traces *traces, uint64_t period);

/** That of the first record that has one, or 0. */
uint64_t traces_first_time(const struct traces *traces);

/** As op_data_next(), without the samples. */
struct op_data_item traces_next(struct traces *traces);

/** Decode what came before @record, and then take note of it. With NULL, decode the rest. */
void traces_follow(struct traces *traces, const struct op_record *record,
		   struct op_branch_sink sink);

/** Say what could not be decoded. */
void traces_explain(const struct traces *traces, struct op_warner warner);
