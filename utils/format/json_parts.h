/* What the reports in JSON have in common. */
#pragma once

#include "utils/format/json_writer.h"
#include "utils/profile/groups.h"

/** All but the rows. */
json_object *json_new_report(struct json_writer *writer, const struct profile *profile);

void json_put_group(struct json_writer *writer, json_object *object, const struct group_keys *keys,
		    const struct group *group);

/** Put an object with the samples, weight, percent and cores of a part of a counter. */
json_object *json_put_amount(struct json_writer *writer, json_object *parent, const char *key,
			     const struct profile *profile, uint32_t counter, struct amount amount);
