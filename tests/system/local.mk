# The system tests. TESTS_NAMED='storm Privacy' runs only those whose names contain such a word.
PHONY_TARGETS += check-system
check-system: $(bin_PROGRAMS)
	$(PYTHON) -B $(srcdir)/tests/system/run.py bin $(TESTS_NAMED)

EXTRA_DIST += \
	tests/formats \
	tests/programs/anonymous.c \
	tests/programs/caller.c \
	tests/programs/faults.c \
	tests/programs/flood.c \
	tests/programs/mangled.cc \
	tests/programs/named.c \
	tests/programs/plugin.c \
	tests/programs/probe.c \
	tests/programs/reload.c \
	tests/programs/split.c \
	tests/programs/stacks.c \
	tests/programs/storm.c \
	tests/programs/threads.c \
	tests/programs/work.h \
	tests/system/harness.py \
	tests/system/run.py \
	tests/system/test_accounting.py \
	tests/system/test_attribution.py \
	tests/system/test_bad_input.py \
	tests/system/test_daemon.py \
	tests/system/test_formats.py \
	tests/system/test_operf.py \
	tests/system/test_opreport.py \
	tests/system/test_symbols.py
