noinst_LIBRARIES += libop/libwalk.a
libop_libwalk_a_SOURCES = \
	libop/unwind/compile.c \
	libop/unwind/compile.h \
	libop/unwind/frame.h \
	libop/unwind/program.c \
	libop/unwind/program.h \
	libop/unwind/rule.h \
	libop/unwind/step.h \
	libop/unwind/table.c \
	libop/unwind/table.h \
	libop/unwind/walk.c \
	libop/unwind/walk.h

# With which the system tests compare it to libdw's unwinder.
check_PROGRAMS += tests/tools/compare
tests_tools_compare_SOURCES = tests/tools/compare.c
tests_tools_compare_LDADD = libop/libwalk.a $(SYMBOL_LIBS) libop/libop.a $(BASE_LIBS)

dist_doc_DATA += docs/stacks.md
