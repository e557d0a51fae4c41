EXTRA_PROGRAMS += tests/bench/month tests/bench/replay tests/bench/stolen
CLEANFILES += tests/bench/month tests/bench/replay tests/bench/stolen
EXTRA_DIST += tests/bench/common.py tests/bench/daemon.py tests/bench/history.py
EXTRA_DIST += tests/bench/run.py tests/bench/work.cc tests/bench/work.sql
PHONY_TARGETS += bench

tests_bench_month_SOURCES = tests/bench/month.c
tests_bench_month_CFLAGS = $(LANGUAGE_CFLAGS) -Wall $(WERROR)
tests_bench_month_LDADD = $(RECORDER_LIBS) $(BASE_LIBS)

tests_bench_replay_SOURCES = tests/bench/replay.c tests/bench/stream.c tests/bench/stream.h
tests_bench_replay_CFLAGS = $(LANGUAGE_CFLAGS) -Wall $(WERROR)
tests_bench_replay_LDADD = $(RECORDER_LIBS) $(STORE_LIBS) $(BASE_LIBS) -lm

tests_bench_stolen_SOURCES = tests/bench/stolen.c
tests_bench_stolen_CFLAGS = $(LANGUAGE_CFLAGS) -Wall $(WERROR) -fno-omit-frame-pointer

bench: $(bin_PROGRAMS) tests/bench/month tests/bench/replay tests/bench/stolen
	$(PYTHON) -B $(srcdir)/tests/bench/run.py .
