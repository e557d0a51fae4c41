BENCH_HELPERS = tests/bench/month tests/bench/replay tests/bench/stolen tests/bench/switches
EXTRA_PROGRAMS += $(BENCH_HELPERS)
CLEANFILES += $(BENCH_HELPERS)
EXTRA_DIST += tests/bench/common.py tests/bench/daemon.py tests/bench/history.py
EXTRA_DIST += tests/bench/fleet.py tests/bench/imports.py tests/bench/page.py
EXTRA_DIST += tests/bench/run.py tests/bench/stacks.py tests/bench/work.cc tests/bench/work.sql
PHONY_TARGETS += bench

tests_bench_month_SOURCES = tests/bench/month.c
tests_bench_month_CFLAGS = $(LANGUAGE_CFLAGS) -Wall $(WERROR)
tests_bench_month_LDADD = $(RECORDER_LIBS) $(BASE_LIBS)

tests_bench_replay_SOURCES = tests/bench/replay.c tests/bench/stream.c tests/bench/stream.h
tests_bench_replay_CFLAGS = $(LANGUAGE_CFLAGS) -Wall $(WERROR)
tests_bench_replay_LDADD = $(RECORDER_LIBS) $(STORE_LIBS) $(BASE_LIBS) -lm

tests_bench_stolen_SOURCES = tests/bench/stolen.c
tests_bench_stolen_CFLAGS = $(LANGUAGE_CFLAGS) -Wall $(WERROR) -fno-omit-frame-pointer

tests_bench_switches_SOURCES = tests/bench/switches.c
tests_bench_switches_CFLAGS = $(LANGUAGE_CFLAGS) -Wall $(WERROR)

bench: $(bin_PROGRAMS) $(BENCH_HELPERS) tests/tools/invent$(EXEEXT)
	$(PYTHON) -B $(srcdir)/tests/bench/run.py .
