# The system tests. TESTS_NAMED='storm Privacy' runs only those whose names contain such a word.
PHONY_TARGETS += check-system
check-system: $(bin_PROGRAMS) tests/tools/age$(EXEEXT) tests/tools/compare$(EXEEXT) \
	tests/tools/host$(EXEEXT) tests/tools/invent$(EXEEXT) \
	tests/tools/lookup$(EXEEXT) $(agentexec_PROGRAMS) lib/oprofile/libopagent.so
	$(PYTHON) -B $(srcdir)/tests/system/run.py bin $(TESTS_NAMED)

check_PROGRAMS += tests/tools/age
tests_tools_age_SOURCES = tests/tools/age.c
tests_tools_age_LDADD = $(RECORDER_LIBS) $(BASE_LIBS)

check_PROGRAMS += tests/tools/host
tests_tools_host_SOURCES = tests/tools/host.c
tests_tools_host_LDADD = $(STORE_LIBS) $(BASE_LIBS)

check_PROGRAMS += tests/tools/invent
tests_tools_invent_SOURCES = tests/tools/invent.c
tests_tools_invent_LDADD = $(STORE_LIBS) $(BASE_LIBS)

EXTRA_DIST += tests/browser tests/formats tests/programs tests/system
