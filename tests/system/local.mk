# The system tests. TESTS_NAMED='storm Privacy' runs only those whose names contain such a word.
PHONY_TARGETS += check-system
check-system: $(bin_PROGRAMS) tests/tools/lookup$(EXEEXT)
	$(PYTHON) -B $(srcdir)/tests/system/run.py bin $(TESTS_NAMED)

EXTRA_DIST += tests/formats tests/programs tests/system
