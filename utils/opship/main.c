/* opship: sends a store's sealed slices, with their names, to a fleet's servers. */
#include <signal.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "utils/opship/courier.h"

#define FIRST_BACKOFF OP_SECOND
#define LONGEST_BACKOFF (5 * OP_MINUTE)

struct route {
	struct courier courier;
	uint64_t due_at;
	/* 0 unless the last step failed. */
	uint64_t backoff;
};

struct shipper {
	struct settings settings;
	struct followed store;
	struct route routes[DESTINATIONS];
	size_t route_count;
};

static void shipper_free(struct shipper *shipper)
{
	for (size_t i = 0; i < shipper->route_count; i++)
		courier_close(&shipper->routes[i].courier);
	followed_close(&shipper->store);
	settings_free(&shipper->settings);
}

static int open_routes(struct shipper *shipper, struct op_error *error)
{
	static const struct destination *const destinations[DESTINATIONS] = {
		[TO_CLICKHOUSE] = &to_clickhouse,
		[TO_PYROSCOPE] = &to_pyroscope,
	};
	const struct settings *settings = &shipper->settings;
	int err = followed_open(&shipper->store, settings->session_dir, error);

	for (size_t i = 0; !err && i < DESTINATIONS; i++) {
		if (!settings->servers[i].url)
			continue;

		struct courier *courier = &shipper->routes[shipper->route_count++].courier;

		*courier = (struct courier){ destinations[i], settings, .store = &shipper->store };
		err = courier_open(courier, &settings->servers[i], op_terminal_warner(PROGRAM),
				   error);
	}
	return err;
}

/* One destination's failure does not hold up another. */
static int ship_once(struct shipper *shipper, struct op_error *error)
{
	int failure = 0;

	for (size_t i = 0; i < shipper->route_count; i++) {
		struct op_error cause;
		int result;

		while ((result = courier_step(&shipper->routes[i].courier, &cause)) > 0)
			continue;
		if (result && failure)
			op_text_say(stderr, PROGRAM, "%s", error->message);
		if (result)
			failure = op_fail(error, result, "%s", cause.message);
	}
	return failure;
}

/* From three quarters of @time to five, so that a fleet does not fall into step. */
static uint64_t about(uint64_t time)
{
	return time - time / 4 + op_hash_mix(op_now(), (uint64_t)getpid()) % (time / 2);
}

static void advance(struct route *route, uint64_t interval)
{
	struct op_error error;
	int result = courier_step(&route->courier, &error);

	if (result < 0) {
		route->backoff = route->backoff ? MIN(2 * route->backoff, LONGEST_BACKOFF)
						: MIN(FIRST_BACKOFF, interval);
		op_text_say(stderr, PROGRAM, "%s; trying again in about %s", error.message,
			    op_exact_duration(route->backoff).text);
	} else if (route->backoff) {
		route->backoff = 0;
		op_text_say(stderr, PROGRAM, "%s: sending again", route->courier.destination->name);
	}
	route->due_at = op_now() + (result > 0 ? 0 : about(result ? route->backoff : interval));
}

/* A signal waits for the request that is under way, so that its outcome is known. */
static int ship_until_stopped(struct shipper *shipper, struct op_error *error)
{
	sigset_t stops;

	sigemptyset(&stops);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGINT);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	while (followed_is_there(&shipper->store)) {
		struct route *next = shipper->routes;
		uint64_t now = op_now();

		for (size_t i = 1; i < shipper->route_count; i++)
			if (shipper->routes[i].due_at < next->due_at)
				next = &shipper->routes[i];

		struct timespec pause = op_to_timespec(MAX(next->due_at, now) - now);

		if (sigtimedwait(&stops, NULL, &pause) > 0)
			return 0;
		if (op_now() >= next->due_at)
			advance(next, shipper->settings.interval);
	}
	return op_fail(error, -ENOENT, "the store in %s has been removed", shipper->store.path);
}

static int run(struct shipper *shipper, struct op_error *error)
{
	if (shipper->settings.prints_schema) {
		fputs(clickhouse_schema, stdout);
		return 0;
	}

	int err = open_routes(shipper, error);

	if (err)
		return err;
	return (shipper->settings.runs_once ? ship_once : ship_until_stopped)(shipper, error);
}

int main(int argc, char **argv)
{
	OP_AUTO(shipper_free) struct shipper shipper = { .store = FOLLOWED_NOTHING };
	struct op_error error;
	int err = settings_parse(&shipper.settings, argc, argv, &error);

	if (!err && !shipper.settings.parsed.answered)
		err = run(&shipper, &error);
	return op_exit_status(PROGRAM, err, &error);
}
