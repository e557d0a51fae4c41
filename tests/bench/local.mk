EXTRA_PROGRAMS += tests/bench/replay
CLEANFILES += tests/bench/replay
EXTRA_DIST += tests/bench/run.py tests/bench/work.cc tests/bench/work.sql
PHONY_TARGETS += bench

tests_bench_replay_SOURCES = tests/bench/replay.c tests/bench/stream.c tests/bench/stream.h
tests_bench_replay_CFLAGS = $(LANGUAGE_CFLAGS) -Wall $(WERROR)
tests_bench_replay_LDADD = $(RECORDER_LIBS) $(STORE_LIBS) $(BASE_LIBS) -lm

bench: $(bin_PROGRAMS) tests/bench/replay
	$(PYTHON) -B $(srcdir)/tests/bench/run.py .
