# The tests that boot a kernel under QEMU. They are slow, and no part of make check.
PHONY_TARGETS += check-vm
check-vm: $(bin_PROGRAMS)
	$(PYTHON) -B $(srcdir)/tests/vm/run.py bin $(TESTS_NAMED)

EXTRA_DIST += tests/vm
