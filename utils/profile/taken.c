#include "utils/profile/taken.h"

#include <errno.h>
#include <sys/param.h>

int taken_add(taken *runs, const struct odb_info *info)
{
	struct taken_run new = { info->store, info->first_sequence, info->last_sequence,
				 info->start, MAX(info->start, info->end) };
	struct taken_run *before = NULL;

	OP_FOR_EACH (run, runs) {
		if (!op_id_equal(run->store, new.store))
			continue;
		if (run->last_sequence + 1 == new.first_sequence && run->end == new.start)
			before = run;
		/* Copies of a store that both went on recording use the same numbers. */
		if (new.first_sequence > run->last_sequence ||
		    new.last_sequence < run->first_sequence || new.start > run->end ||
		    new.end < run->start)
			continue;
		return new.first_sequence >= run->first_sequence &&new.last_sequence <=
				       run->last_sequence
			       ? TAKEN_BEFORE
			       : TAKEN_IN_PART;
	}
	if (!before)
		return op_array_push(runs, new) ? TAKEN_NOW : -ENOMEM;
	before->last_sequence = new.last_sequence;
	before->end = new.end;
	return TAKEN_NOW;
}
